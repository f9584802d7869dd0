import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn

X = np.random.default_rng(0).normal(size=(7, 4))
COLUMNS = dict(zip("abcd", X.T, strict=True))
FRAMES = [pd.DataFrame, pl.DataFrame]
k = kn.RBF(0.3)


@pytest.mark.parametrize(
    "data",
    [X, X.tolist(), sparse.csr_array(X), pd.DataFrame(COLUMNS), pl.DataFrame(COLUMNS)],
    ids=["array", "list", "sparse", "pandas", "polars"],
)
@pytest.mark.parametrize(
    ("columns", "positions"),
    [
        (2, [2]),
        (np.int64(-1), [3]),
        ([3, 0], [3, 0]),
        (range(2), [0, 1]),
        (slice(1, None, 2), [1, 3]),
        (np.array([True, False, True, False]), [0, 2]),
    ],
)
def test_by_position_slice_or_mask(data, columns, positions):
    assert_allclose(k.on(columns)(data), k(X[:, positions]))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("columns", "positions"),
    [
        ("c", [2]),
        (["d", "a"], [3, 0]),
        (pd.Index(["b"]), [1]),
        (slice("b", "d"), [1, 2, 3]),
        (slice("b", "a", -1), [1, 0]),
    ],
)
def test_by_name_beside_a_text_column(frame, columns, positions):
    table = frame({**COLUMNS, "note": list("abcdefg")})
    assert_allclose(k.on(columns)(table), k(X[:, positions]))


@pytest.mark.parametrize("frame", FRAMES)
def test_overlapping_parts_follow_reordered_columns(frame):
    kernel = k.on(["a", "b"]) * kn.Linear().on(["b", "d"])
    table, expected = frame(COLUMNS), k(X[:, :2]) * kn.Linear()(X[:, [1, 3]])
    reordered = table[["d", "c", "b", "a"]]
    assert_allclose(kernel(reordered), expected)
    assert_allclose(kernel(table, reordered), expected)
    assert_allclose(kernel(table, table[["d", "b", "a"]]), expected)
    assert_allclose(k(table, reordered), k(X))
    model = kn.SVC(kernel=kernel).fit(table, X[:, 0] > 0)
    assert_allclose(model.decision_function(reordered), model.decision_function(table))


def test_an_inner_choice_counts_within_the_outer_one():
    assert_allclose(k.on(0).on([2, 1])(X), k(X[:, [2]]))
    assert_allclose(k.on("b").on(["c", "b"])(pd.DataFrame(COLUMNS)), k(X[:, [1]]))


def test_missing_values_matter_only_in_chosen_columns():
    table = pd.DataFrame({**COLUMNS, "gaps": np.nan})
    assert_allclose(k.on("a")(table), k(X[:, :1]))
    with pytest.raises(ValueError, match="NaN"):
        k.on("gaps")(table)


@pytest.mark.parametrize(
    ("columns", "data", "reason"),
    [
        (4, X, "out of range"),
        ("a", X, "has no names"),
        ("e", pl.DataFrame(COLUMNS), "'e' is not among"),
        ("a", pd.DataFrame(X, columns=list("aabc")), "occurs twice"),
        ([True, False], X, "mask has 2 entries"),
        ([False] * 4, X, "chooses none"),
        (slice(9, None), X, "chooses none"),
        (slice(0.5, None), X, "position, name, slice"),
        (slice(None, None, 0), X, "position, name, slice"),
        ([], X, "position, name, slice"),
        ([0, "a"], X, "one kind"),
        ({0, 1}, X, "position, name, slice"),
        (1.5, X, "position, name, slice"),
    ],
)
def test_bad_choices_are_explained(columns, data, reason):
    with pytest.raises(ValueError, match=reason):
        k.on(columns)(data)


def test_frames_with_other_columns_are_refused():
    with pytest.raises(ValueError, match="Z has the columns"):
        k(pd.DataFrame(COLUMNS), pd.DataFrame(X, columns=list("wxyz")))
