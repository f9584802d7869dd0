import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kernelnb as kn
from kernelnb.engine.strings.subsequence.jobs import PairwiseGram
from tests.strings.naive import random_strings

LETTERS = "abcdefghijklmnopqrstuvwxyz"


@pytest.fixture
def corpus(rng):
    """Noise around one of two phrases."""
    labels = np.arange(120) % 2
    noise = random_strings(rng, LETTERS, rng.integers(20, 60, len(labels)))
    phrases = np.array(["wheat harvest", "crude oil price"])[labels]
    return [
        text[:9] + phrase + text[9:] for text, phrase in zip(noise, phrases, strict=True)
    ], labels


@pytest.fixture
def pairs_paid(monkeypatch):
    """Each pair that is computed for a block, as the places where its two strings begin."""
    paid, run = [], PairwiseGram._run

    def recording(self, batch):
        for row, first, stop in batch.jobs.tolist() if batch.columns.stride else ():
            own = int(batch.rows.begins[row])
            paid.extend((own, other) for other in batch.columns.begins[first:stop].tolist())
        run(self, batch)

    monkeypatch.setattr(PairwiseGram, "_run", recording)
    return paid


@pytest.mark.parametrize("kernel", [kn.Subsequence(4), kn.Spectrum(3), kn.Subset().normalized()])
def test_svc_on_raw_rows_matches_scikit_learn_on_the_matrix(corpus, kernel):
    rows, labels = corpus
    rows = rows if isinstance(kernel, kn.Subsequence | kn.Spectrum) else list(map(set, rows))
    train, test = rows[:90], rows[90:]
    model = kn.SVC(kernel=kernel, tol=1e-7).fit(train, labels[:90])
    peer = svm.SVC(kernel="precomputed", tol=1e-7).fit(kernel(train), labels[:90])
    values = model.decision_function(test)
    assert_allclose(values, peer.decision_function(kernel(test, train)), atol=1e-5)
    assert_allclose(model.decision_function(test[:1]), values[:1], rtol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(test), values)


def test_pipeline_cross_validation_and_search(corpus):
    texts, labels = corpus
    lower = FunctionTransformer(lambda rows: [row.lower() for row in rows])
    pipeline = make_pipeline(lower, kn.SVC(kernel=kn.Subsequence(3)))
    assert cross_val_score(pipeline, [text.upper() for text in texts], labels, cv=3).min() > 0.95
    search = GridSearchCV(pipeline, {"svc__kernel__length": [100, 3]}, cv=2)
    assert search.fit(pd.Series(texts), labels).best_params_ == {"svc__kernel__length": 3}


def test_svc_on_a_mixed_frame(corpus, rng):
    frame, labels = pd.DataFrame({"age": rng.random(120), "title": corpus[0]}), corpus[1]
    model = kn.SVC(kernel=kn.RBF().on(["age"]) + kn.Subsequence().on("title"))
    assert model.fit(frame[:90], labels[:90]).score(frame[90:], labels[90:]) > 0.95


@pytest.mark.parametrize(("size", "classes"), [(120, 2), (1100, 2), (300, 3)])
def test_no_pair_is_paid_for_twice(rng, pairs_paid, size, classes):
    texts = random_strings(rng, LETTERS, [20] * size)
    kn.SVC(kernel=kn.Subsequence(5)).fit(texts, np.arange(size) % classes)
    pairs = [(min(pair), max(pair)) for pair in pairs_paid]
    assert len(set(pairs)) == len(pairs) > size


def test_prediction_reads_support_vectors_alone(corpus, pairs_paid):
    model = kn.SVC(kernel=kn.Subsequence(5), C=100).fit(*corpus)
    assert len(model.support_) < len(corpus[0])
    pairs_paid.clear()
    model.predict(["the price of crude oil", "wheat"])
    assert len(pairs_paid) == 2 * len(model.support_)


@pytest.mark.parametrize(("name", "size"), [("splice", 400), ("reuters4_train", 12)])
def test_chosen_algorithm_agrees_with_matches_on_real_data(data_file, force, name, size):
    with gzip.open(data_file(f"{name}.tsv.gz"), "rt", encoding="utf-8") as file:
        texts = [line.rstrip("\n").split("\t")[1] for line in file][1 : size + 1]
    kernel = kn.Subsequence(range(1, 6))
    chosen = kernel(texts)
    force("matches")
    assert_allclose(chosen[::40], kernel(texts[::40], texts), rtol=1e-11)
