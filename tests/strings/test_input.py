import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import kernelnb as kn

TEXTS = ["the cat sat", "The cat", "a mat", "", "at"]
each_kernel = pytest.mark.parametrize("kernel", [kn.Subsequence(2), kn.Spectrum(2)], ids=repr)


@each_kernel
@pytest.mark.parametrize(
    "convert",
    [
        *(tuple, np.array, pd.Series, pl.Series, pd.DataFrame),
        lambda texts: np.array(texts, np.dtypes.StringDType()),
        lambda texts: np.array(texts)[:, None],
        lambda texts: [text.encode() for text in texts],
        lambda texts: [list(text) for text in texts],
        lambda texts: [np.array([ord(c) for c in text], int) for text in texts],
        lambda texts: pl.Series([[c * 2 for c in text] for text in texts]),
    ],
)
def test_containers_and_symbol_types_agree(kernel, convert):
    assert_allclose(kernel(convert(TEXTS)), kernel(TEXTS))
    assert_allclose(kernel(convert(TEXTS[1:3]), convert(TEXTS)), kernel(TEXTS)[1:3])


@each_kernel
def test_symbols_are_code_points(kernel):
    odd = str.maketrans({"t": "\0", "a": "😀", "c": "\ud83d", " ": "\ude00", "h": "é", "e": "è"})
    assert_allclose(kernel([text.translate(odd) for text in TEXTS]), kernel(TEXTS))
    assert kernel(["ab"], ["AB"]) == 0


@each_kernel
def test_rows_without_features_give_zero(kernel):
    for rows in ([""], ["", "a"], [[], []], [b""]):
        assert not kernel(rows).any()
        assert not kernel.diag(rows).any()
    assert kernel(["", "a"], ["ab"]).tolist() == [[0], [0]]
    assert kernel(["a"] * 5, ["ab"]).tolist() == [[0]] * 5
    assert kernel._features(["", "a"])[0].shape == (2, 0)


@each_kernel
@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ("abc", TypeError, "got a single str"),
        ([], ValueError, "empty"),
        (["ab", None], ValueError, r"Row 1 is missing \(None\)"),
        ([float("nan"), "ab"], ValueError, r"Row 0 is missing \(NaN\)"),
        (pd.Series(["a", "b", None], dtype="string"), ValueError, "Row 2 is missing"),
        (["ab", 7], TypeError, "Row 1 must be a str.*int 7"),
        ([{"a"}], TypeError, "Row 0 must be a str.*set"),
        (["ab", b"ab"], TypeError, "row 1 is bytes and row 0 is str"),
        ([["a"], [["b"]]], TypeError, "Row 1 must be a flat list of hashable tokens"),
        ([["a"], [], ["b", None]], ValueError, "Row 2 contains None"),
        (np.full((3, 2), 0.5), ValueError, "Row 0 contains 0.5"),
    ],
)
def test_bad_rows_are_named(kernel, rows, error, message):
    with pytest.raises(error, match=message):
        kernel(rows)


@each_kernel
def test_both_sides_must_be_of_one_kind(kernel):
    with pytest.raises(TypeError, match="Cannot compare bytes with str"):
        kernel(["ab"], [b"ab"])


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ({1, 2}, TypeError, "got a single set"),
        ([{1}, [1]], TypeError, "Row 1 must be a set"),
        ([{1}, None], ValueError, "Row 1 is missing"),
        ([{1}, {float("nan")}], ValueError, "Row 1 contains nan"),
    ],
)
def test_bad_sets_are_named(rows, error, message):
    with pytest.raises(error, match=message):
        kn.Subset()(rows)


@pytest.mark.parametrize(
    "parameters",
    [
        *({"length": n} for n in (0, 2.5, 257, [], [2, 2], [1, 0], "3", True, range(1, 10**9))),
        *({"decay": decay} for decay in (0, 1.5, float("nan"), None)),
        {"normalize": "yes"},
    ],
    ids=repr,
)
def test_bad_parameters_are_named(parameters):
    message = f"Subsequence's {next(iter(parameters))}"
    with pytest.raises(ValueError, match=message):
        kn.Subsequence(**parameters)
    with pytest.raises(ValueError, match=message):
        kn.Subsequence().set_params(**parameters)(TEXTS)


@pytest.mark.parametrize("kernel", [kn.Subsequence(range(1, 4), 0.3), kn.Spectrum(2), kn.Subset()])
def test_kernels_clone_pickle_and_print(kernel):
    assert clone(kernel) == pickle.loads(pickle.dumps(kernel)) == kernel
    assert eval(f"kn.{kernel!r}") == kernel


def test_algebra_on_a_mixed_frame(rng):
    tags = [set(text.split()) for text in TEXTS]
    frame = pd.DataFrame({"age": rng.random(5), "title": TEXTS, "tags": tags})
    text, age = kn.Subsequence(2), kn.RBF(0.5)
    assert_allclose(text.on("title")(frame), text.on(["title"])(frame))
    kernel = age.on(["age"]) + 2 * text.on("title") * kn.Subset().on("tags")
    expected = age(frame[["age"]]) + 2 * text(TEXTS) * kn.Subset()(tags)
    assert_allclose(kernel(frame), expected)
    assert_allclose(kernel.matvec(frame[:2], frame, np.arange(5)), expected[:2] @ np.arange(5))
    assert_allclose(kn.Subsequence(2, normalize=False).normalized()(TEXTS), text(TEXTS))


def test_feature_map_of_a_sum():
    kernel = kn.Subsequence(2) + 3 * kn.Spectrum(1, normalize=False)
    phi = kernel.feature_map(TEXTS)
    assert_allclose((phi @ phi.T).toarray(), kernel(TEXTS))
