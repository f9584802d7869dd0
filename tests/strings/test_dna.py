import copy
import pickle
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import kernelnb as kn
from tests.dependability import models
from tests.strings import saved_dna
from tests.strings.naive import products, random_strings, spectrum_features

FIXTURES = Path(__file__).parent / "version1"
FORMS = {"str": str, "bytes": str.encode, "tokens": list}
ESTIMATORS = ["SVC", "SVCCV", "KernelRidge", "KernelPCA"]


def either_strand(word):
    return min(word, word.translate(str.maketrans("ACGT", "TGCA"))[::-1])


def reference(rows, lengths, normalize):
    def features(row):
        stretches = re.findall("[ACGT]+", row.upper().replace("U", "T"))
        return sum((spectrum_features(s, lengths, either_strand) for s in stretches), Counter())

    return products(features, rows, rows, normalize)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("lengths", [1, 3, [2, 4, 40]])
def test_case_is_folded_and_uncertain_words_are_dropped(rng, form, lengths, normalize):
    rows = random_strings(rng, "ACGTUacgtu" * 3 + "NnRyX-.", [0, 2, 30, 80, 80, 200])
    rows += ["N" * 50, "ACGu" * 12 + "n", "n" + "acgT" * 12]
    expected = reference(rows, lengths, normalize)
    rows, kernel = [*map(FORMS[form], rows)], kn.Spectrum(lengths, normalize, True)
    assert_allclose(kernel(rows), expected, rtol=1e-13)
    assert_allclose(kernel.diag(rows), expected.diagonal(), rtol=1e-13)
    assert_allclose(kernel(rows[6:7], rows), expected[6:7], rtol=1e-13)
    assert_allclose(kernel(rows[6:7]), 0)
    assert_allclose(kernel(rows[:8], rows[8:]), expected[:8, 8:], rtol=1e-13)
    features, names = kernel.feature_map(rows, return_names=True)
    assert_allclose((features @ features.T).toarray(), expected, rtol=1e-13)
    assert set("".join(names)) <= set("ACGT ")


@pytest.mark.parametrize("name", models.NAMES)
def test_masking_changes_no_estimator(rng, name):
    rows = random_strings(rng, "ACGT", [40] * len(models.Y))
    masked = [row[:15].lower() + row[15:].replace("T", "U") + "NNNNN" for row in rows]
    model = models.make(name, kernel=kn.Spectrum(3, reverse_complement=True))
    expected = models.outputs(clone(model).fit(rows, models.Y), rows)
    assert_allclose(models.outputs(model.fit(masked, models.Y), masked), expected, atol=1e-9)


def test_text_that_is_not_dna_is_refused():
    with pytest.raises(ValueError, match="Row 2 contains 'E', which has no complement"):
        kn.Spectrum(2, reverse_complement=True)(["ACGT", "", "MEEPQ"])


def load(name, suffix):
    path = FIXTURES / f"{name}.{suffix}"
    return kn.load(path) if suffix == "knb" else pickle.loads(path.read_bytes())


def copies(model, path):
    kn.save(model, path)
    return model, kn.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)


@pytest.fixture(scope="module")
def fresh():
    return saved_dna.build()


@pytest.mark.parametrize("suffix", ["knb", "pickle"])
@pytest.mark.parametrize("name", ["kernel", "function", *ESTIMATORS])
def test_each_saved_model_keeps_its_rule(name, suffix, fresh, tmp_path):
    with np.load(FIXTURES / "expected.npz") as file:
        before, now = file[name], saved_dna.outputs(fresh[name])
    assert not np.allclose(before, now, atol=0.01)
    for model, expected in ((load(name, suffix), before), (fresh[name], now)):
        for other in copies(model, tmp_path / "again.knb"):
            assert_allclose(saved_dna.outputs(other), expected, atol=1e-9)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fitting_again_takes_the_new_rule(name, fresh):
    loaded = [load(name, "knb"), load(name, "pickle")]
    for model in (*map(clone, loaded), *loaded):
        model.fit(saved_dna.ROWS, saved_dna.LABELS)
        assert_allclose(saved_dna.outputs(model), saved_dna.outputs(fresh[name]), atol=1e-9)


def test_a_new_fit_on_a_loaded_kernel_takes_the_new_rule(fresh):
    old = load("kernel", "knb")
    model = kn.SVC(kernel=2 * old + kn.Spectrum(1)).fit(saved_dna.ROWS, saved_dna.LABELS)
    assert_allclose(saved_dna.outputs(model), saved_dna.outputs(fresh["SVC"]), atol=1e-9)
    assert old == load("kernel", "knb") != fresh["kernel"]
