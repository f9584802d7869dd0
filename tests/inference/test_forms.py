"""The same values in two forms raise no alarm, and different values in them do."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import kernelnb as kn

CODES = np.arange(60) % 3
TIMES = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02", "2024-03-01"]))
TENTHS = np.array([0.1, 0.2, 0.7])


def ring(size):
    return np.roll(np.eye(size), 1, axis=0) + np.roll(np.eye(size), -1, axis=0)


def frame(values):
    return pd.DataFrame({"a": values})


# Three values, held in two ways.
FORMS = {
    "float32": (TENTHS, TENTHS.astype("f4")),
    "float32 constant": (np.c_[TENTHS, [0.1] * 3], np.c_[TENTHS, [0.1] * 3].astype("f4")),
    "float32 frame": (frame(TENTHS.astype("f4")), frame(TENTHS.astype(object))),
    "float32 sparse": (sparse.csr_array(TENTHS[:, None]), TENTHS.astype("f4")),
    "nullable": (frame(pd.array([True, False, None])), pl.DataFrame({"a": [True, False, None]})),
    "nullable column": (pd.Series([True, False, None], dtype="boolean"), [True, False, None]),
    "None": ([1, 2, None], np.array([1, 2, np.nan])),
    "infinities": (np.array([1, np.inf, -np.inf]), frame([1, np.inf, -np.inf])),
    "tiny": (TENTHS * 1e-200, frame(TENTHS * 1e-200)),
    "units": (TIMES.astype("M8[ns]"), TIMES.to_numpy().astype("M8[D]")),
    "zones": (frame(TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")), frame(TIMES)),
    "dates": (list(TIMES.dt.date), TIMES),
    "written dates": (
        frame(["2024-01-01", "2024-01-02T09:00+09:00", None]),
        frame([*TIMES[:2], None]),
    ),
    "written money": (["$1,250.00", "-$3", "€3"], frame(["$1250", "$-3.0", "€3.00"])),
    "durations": ([datetime.timedelta(n) for n in range(3)], pd.to_timedelta(range(3), "D")),
    "bytes": (np.array([b"a", b"b", b"c"]), frame(pd.Categorical(list("abc")))),
    "mixed labels": (frame([1, "x", None]), frame([1.0, "x", np.nan])),
    "sets": ([{1, 2}, {2, "a"}, set()], frame([{2.0, 1.0}, {"a", 2}, frozenset()])),
    "float32 sets": ([{value} for value in TENTHS.astype("f4")], [{0.1}, {0.2}, {0.7}]),
    "sets of times": ([{time} for time in TIMES], [{time} for time in TIMES.to_numpy()]),
    "sets of pairs": ([{(n, "a")} for n in np.arange(3)], [{(n, "a")} for n in range(3)]),
    "tokens": ([["a"], ["a", "b"], []], [("a",), ("a", "b"), ()]),
    "series": ([np.arange(n) / 2 for n in (2, 3, 5)], [[*np.arange(n) / 2] for n in (2, 3, 5)]),
    "graphs": ([ring(n) for n in (3, 4, 6)], [sparse.csr_array(ring(n)) for n in (3, 4, 6)]),
}


def rows(values, codes):
    if isinstance(values, list):
        return [values[code] for code in codes]
    return values.iloc[codes] if hasattr(values, "iloc") else values[codes]


@pytest.mark.parametrize("name", FORMS)
def test_only_values_count(name):
    for (first, second), rank in (FORMS[name], None), (FORMS[name][::-1], 5):
        options = {"n_permutations": 99, "rank": rank, "random_state": 0}
        X, skewed = rows(first, CODES), np.r_[0:3, [2] * 50]
        assert kn.mmd_test(X, rows(second, CODES), **options).pvalue > 0.9
        assert kn.mmd_test(X, rows(second, skewed), **options).pvalue == 0.01
    assert kn.hsic_test(X, CODES, **options).pvalue == 0.01


@pytest.mark.parametrize("name", FORMS)
def test_a_saved_witness_gives_the_same_values(name, tmp_path):
    first, second = FORMS[name]
    X, Z = rows(first, CODES), rows(second, np.r_[0:3, [2] * 50])
    witness = kn.mmd_test(X, Z, n_permutations=9, random_state=0).witness
    kn.save(witness, tmp_path / "witness.knb")
    assert np.ptp(witness(X)) > 0
    np.testing.assert_array_equal(kn.load(tmp_path / "witness.knb")(X), witness(X))


def test_a_witness_of_a_column_with_gaps_takes_one_without():
    witness = kn.mmd_test([1, 2, None, 2] * 5, [1, 2], n_permutations=9, random_state=0).witness
    expected = witness(np.array([1, 2], object))
    for column in np.array([1, 2]), pd.Series([1, 2]), pd.Series([1, 2], dtype="Int64"):
        np.testing.assert_array_equal(witness(column), expected)


def test_a_witness_of_zoned_times_takes_nanoseconds():
    times = pd.Series(pd.date_range("2024-01-01", periods=20, tz="UTC"))
    witness = kn.mmd_test(times[:10], times[10:], n_permutations=9, random_state=0).witness
    found = witness(times.dt.tz_localize(None).to_numpy().astype("M8[ns]"))
    np.testing.assert_array_equal(found, witness(times))


def test_a_gap_in_booleans_is_named_under_a_kernel_on_vectors():
    column = pd.Series([True, False, None] * 8, dtype="boolean")
    with pytest.raises(ValueError, match="NaN"):
        kn.mmd_test(column, column, kn.RBF())


def test_times_in_nanoseconds_keep_their_order():
    seconds = np.random.default_rng(0).integers(0, 10**7, (2, 50)) + np.array([[0], [4 * 10**6]])
    times = (frame(each.astype("M8[s]").astype("M8[ns]")) for each in seconds)
    found, expected = (kn.mmd_test(*each, random_state=0) for each in (times, seconds))
    assert found.statistic == pytest.approx(expected.statistic)


def test_frames_of_series_may_differ_in_length():
    X, Z = np.hsplit(np.random.default_rng(0).normal(size=(12, 11)), [5])
    forms = (X, Z), (pd.DataFrame(X), pd.DataFrame(Z))
    assert len({kn.mmd_test(*each, kn.GlobalAlignment()).statistic for each in forms}) == 1


def test_labels_among_numbers():
    x, z = (list(each) for each in np.random.default_rng(0).normal(size=(2, 200)))
    test = lambda a, b: kn.mmd_test(a, b, n_permutations=99, random_state=0).pvalue
    assert test([*x, "unknown"], ["unknown", *x]) > 0.9
    assert test(x, [str(value) for value in x[:50]]) > 0.05
    assert test([*x, "unknown"], [value + 1 for value in z]) == 0.01
    assert test(x + ["unknown"] * 20, x + ["refused"] * 20) < 0.05


def test_the_witness_takes_rows_as_the_test_did():
    witness = kn.mmd_test([0, 1], [5, 6], "rbf").witness
    assert witness([0, 5]).tolist() == witness([[0], [5]]).tolist()


def test_written_money_is_compared_by_amount_and_by_currency():
    amounts = np.random.default_rng(0).lognormal(6, 1, (3, 150)) * [[1], [1], [2]]
    before, same, dearer = ([f"${each:,.2f}" for each in row] for row in amounts)
    in_euros = [each.replace("$", "€") for each in same]
    found = [kn.mmd_test(before, z, random_state=0).pvalue for z in (same, dearer, in_euros)]
    assert found[0] > 0.05 and max(found[1:]) == 0.001
