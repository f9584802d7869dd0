"""Weights, groups and probabilities reach the same places as in GridSearchCV."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelnb as kn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = (X[:, 0] + RNG.normal(size=90) > 0.3).astype(int)
WEIGHTS, COSTS, GROUPS = (1 + 6 * Y) * RNG.random(90), RNG.random(90), np.arange(90) % 7
CS = [0.05, 0.5, 5]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def searches(fit=None, score=None, probability=False, **options):
    ours = kn.SVCCV(CS, tol=1e-9, probability=probability, **options)
    model = kn.SVC(tol=1e-9, probability=probability)
    for each in (ours, model):
        if fit is not None:
            each.set_fit_request(sample_weight=fit)
        if score is not None:
            each.set_score_request(sample_weight=score)
    return ours, GridSearchCV(model, {"C": CS}, error_score="raise", **options)


def assert_agree(ours, theirs):
    for key in (key for key in theirs.cv_results_ if key.startswith("split")):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-5)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)


def weighing(request):
    return get_scorer("accuracy").set_score_request(sample_weight=request)


def plain_metric(y, predicted):
    return np.mean(y == predicted)


def profit(y, predicted, cost, scale):
    return scale * np.mean((y == predicted) * np.asarray(cost))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("fit", "score"), [(True, True), (True, False), (False, True), ("a", "b"), ("a", True)]
)
def test_fits_and_scorers_get_the_weights_that_they_request(routing, named, fit, score):
    known = {"sample_weight": WEIGHTS, "a": WEIGHTS[::-1], "b": COSTS}
    asked = lambda *requests: {
        name: known[name] for name in ("sample_weight" if r is True else r for r in requests if r)
    }
    pair = searches(fit, scoring=weighing(score)) if named else searches(fit, score)
    assert_agree(*(each.fit(X, Y, **asked(fit, score)) for each in pair))
    assert pair[0].score(X, Y, **asked(score)) == pair[1].score(X, Y, **asked(score))


def test_each_of_several_scorers_gets_its_own_metadata(routing):
    scoring = {
        "weighted": weighing(True),
        "plain": weighing(False),
        "profit": make_scorer(profit).set_score_request(cost=True, scale=True),
    }
    costs = pd.Series(COSTS, index=np.arange(90)[::-1])
    pair = searches(True, scoring=scoring, refit="profit")
    assert_agree(*(each.fit(X, Y, sample_weight=WEIGHTS, cost=costs, scale=3) for each in pair))


def test_metadata_that_nothing_requests_is_refused(routing):
    for search in searches(True, scoring=make_scorer(profit)):
        with pytest.raises((UnsetMetadataPassedError, TypeError), match="cost"):  # by version
            search.fit(X, Y, cost=COSTS)
        with pytest.raises(TypeError, match="groups"):
            search.fit(X, Y, groups=GROUPS)


def test_groups_and_weights_pass_through_a_pipeline_and_an_outer_split(routing):
    def scores(search):
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), search)
        params = {"groups": GROUPS, "sample_weight": WEIGHTS}
        options = {"cv": GroupKFold(2), "scoring": weighing(True), "params": params}
        return cross_validate(model, X, Y, **options)["test_score"]

    np.testing.assert_allclose(*map(scores, searches(True, True, cv=GroupKFold(3))))


@pytest.mark.parametrize("several", [False, True])
def test_without_routing_weights_go_to_the_scorers_that_take_them(several):
    def options(plain, weighted):
        both = {"scoring": {"plain": plain, "weighted": weighted}, "refit": "weighted"}
        return both if several else {"scoring": plain}

    ours, _ = searches(**options(make_scorer(plain_metric), make_scorer(accuracy_score)))
    with pytest.warns(UserWarning, match="plain_metric.* does not support sample_weight"):
        ours.fit(X, Y, WEIGHTS)
    # scikit-learn 1.6 weights no scorer unless it is routed.
    with sklearn.config_context(enable_metadata_routing=True):
        _, theirs = searches(True, **options(weighing(False), weighing(True)))
        assert_agree(ours, theirs.fit(X, Y, sample_weight=WEIGHTS))


def test_without_routing_groups_go_to_the_splitter_and_weights_to_accuracy():
    ours = searches(cv=GroupKFold(3))[0].fit(X, Y, WEIGHTS, GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        _, theirs = searches(True, cv=GroupKFold(3), scoring=weighing(True))
        assert_agree(ours, theirs.fit(X, Y, sample_weight=WEIGHTS, groups=GROUPS))


def test_without_routing_other_metadata_is_refused():
    with pytest.raises(TypeError, match=r"cost.*enable_metadata_routing"):
        kn.SVCCV().fit(X, Y, cost=COSTS)


def test_a_splitter_sees_the_rows():
    class BySign:
        def split(self, X, y=None, groups=None):
            return [(np.flatnonzero(X[:, 1] > 0), np.flatnonzero(X[:, 1] <= 0))]

        def get_n_splits(self, X=None, y=None, groups=None):
            return 1

    assert_agree(*(each.fit(X, Y) for each in searches(cv=BySign())))


@pytest.mark.parametrize(
    ("scoring", "y"), [("neg_log_loss", Y), ("neg_brier_score", Y), ("roc_auc_ovr", GROUPS % 3)]
)
def test_a_scorer_of_probabilities_gets_them(scoring, y):
    ours, theirs = searches(probability=True, scoring=scoring, cv=3)
    filters = list(warnings.filters)
    ours.set_params(probability=False).fit(X, y)
    assert set(filters) <= set(warnings.filters)  # the folds are calibrated on threads
    assert_agree(ours, theirs.fit(X, y))
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-5)


def test_probabilities_from_a_precomputed_matrix():
    matrix, options = kn.RBF(0.3)(X), {"cv": 3, "scoring": "neg_log_loss"}
    ours = kn.SVCCV(CS, kernel="precomputed", tol=1e-9, **options).fit(matrix, Y)
    model = kn.SVC(kernel="precomputed", probability=True, tol=1e-9)
    theirs = GridSearchCV(model, {"C": CS}, **options).fit(matrix, Y)
    scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_probabilities_on_request():
    scoring = lambda model, X, y: model.predict_proba(X)[np.arange(len(y)), y].mean()
    assert_agree(*(each.fit(X, Y) for each in searches(probability=True, scoring=scoring, cv=3)))
    assert not hasattr(kn.SVCCV(scoring="roc_auc"), "predict_proba")
