"""Input that is not numbers is refused with its column's name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kernelnb as kn

DATES = pd.date_range("2020-01-01", periods=3)


@pytest.mark.parametrize("kernel", [kn.RBF(), kn.RBF().on(["b", "a"])], ids=repr)
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (DATES, "column 'b' holds dates"),
        (DATES.date, "column 'b' holds dates"),
        (DATES.tz_localize("UTC"), "column 'b' holds dates"),
        (DATES.to_period("M"), "column 'b' holds dates"),
        (["1", "north", "south"], "column 'b' holds text.*'north'.*Categorical"),
        ([0, np.nan, 1], "NaN, first at row 1, column 'b'"),
    ],
)
def test_the_column_is_named(kernel, values, message):
    with pytest.raises(ValueError, match=message):
        kernel(pd.DataFrame({"a": [1.0, 2, 3], "b": values}))


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda s: pl.DataFrame({"s": s})])
def test_sequences_need_a_kernel_of_their_own(form):
    with pytest.raises(ValueError, match=r"holds text.*Spectrum"):
        kn.SVC().fit(form(["ACGT", "TTGA"]), [0, 1])
