import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import kernelnb as kn
from kernelnb import plot
from kernelnb.verify.reading import read
from kernelnb.verify.trusted.edges import Edge
from kernelnb.verify.trusted.spectrum import Wave

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

X, y = make_moons(80, noise=0.2, random_state=0)


@pytest.fixture(autouse=True)
def rendered():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_margins_are_the_levels_of_the_decision_function():
    frame = pd.DataFrame(X, columns=["length", "width"])
    model = make_pipeline(StandardScaler(), kn.SVC(C=10)).fit(frame, y)
    ax = plot.MarginDisplay.from_estimator(model, frame, y, grid_resolution=100).ax_
    *_, rings, boundary, margins = ax.collections
    assert_array_equal(rings.get_offsets(), X[model[-1].support_])
    for level, path in zip((0, -1, 1), boundary.get_paths() + margins.get_paths(), strict=True):
        on_line = pd.DataFrame(path.vertices, columns=frame.columns)
        assert_allclose(model.decision_function(on_line), level, atol=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "width")


@pytest.mark.parametrize(
    ("model", "count", "extras"),
    [
        (kn.SVC(), 10, ["support vectors"]),
        (kn.KernelNeighborsClassifier(), 2, []),
        (kn.KernelDiscriminantAnalysis(), 2, ["boundary"]),
        (kn.OneClassSVM(), 2, ["support vectors", "boundary"]),
    ],
)
def test_other_models_show_only_what_they_have(model, count, extras):
    points, labels = make_blobs(60, centers=count, random_state=0)
    display = plot.MarginDisplay.from_estimator(
        model.fit(points, labels), points, grid_resolution=30
    )
    grid = np.column_stack([display.xx0.ravel(), display.xx1.ravel()])
    assert_array_equal(display.classes[display.regions.ravel()], model.predict(grid))
    assert legend(display.ax_)[count:] == extras


def test_gram_groups_rows_and_counts_eigenvalues():
    texts, kernel = ["abab", "cdcd", "abba", "cddc"], kn.Spectrum(2)
    display = plot.GramDisplay.from_kernel(kernel, texts, ["x", "y", "x", "y"])
    assert_allclose(display.ax_[0].images[0].get_array(), kernel(sorted(texts)))
    display = plot.GramDisplay.from_kernel(kn.Linear(), X, max_rows=30)
    assert legend(display.ax_[1]) == ["2 positive", "28 zero to rounding"]
    display = plot.GramDisplay.from_kernel(kn.Sigmoid(1, -1), X)
    assert legend(display.ax_[1])[1].endswith("negative")


def test_profile_follows_the_formula_within_the_domain():
    _, ax = pyplot.subplots()
    plot.ProfileDisplay.from_kernel([kn.RBF(2), kn.Chi2()], [5, 1], column=1, ax=ax)
    positions, values = ax.lines[0].get_data()
    assert_allclose(values, np.exp(-2 * (positions - 1) ** 2))
    assert (positions[0], positions[-1], legend(ax)) == (0, 4, ["RBF(gamma=2)", "Chi2()"])


def test_grid_places_each_score_and_boxes_the_best():
    search = kn.SVCCV([0.1, 10], [0.01, 1, 100], cv=3).fit(X, y)
    display = plot.GridDisplay.from_estimator(search, x="gamma")
    assert_allclose(display.scores, search.cv_results_["mean_test_score"].reshape(2, 3))
    column, row = (int(edge + 0.5) for edge in display.ax_.patches[0].get_xy())
    assert {"C": display.y_values[row], "gamma": display.x_values[column]} == search.best_params_


def test_grid_takes_the_best_over_other_parameters():
    grid = {"C": [0.1, 10], "gamma": [0.01, 1], "kernel": ["rbf", "poly"]}
    search = GridSearchCV(kn.SVC(), grid, cv=2, scoring=["accuracy", "f1"], refit="f1").fit(X, y)
    scores = search.cv_results_["mean_test_f1"].reshape(2, 2, 2)
    assert_allclose(plot.GridDisplay.from_estimator(search).scores, scores.max(axis=2).T)
    assert plot.GridDisplay.from_estimator(kn.SVCCV(cv=2).fit(X, y)).scores.shape == (1, 4)


@pytest.mark.parametrize(
    ("text", "dim"),
    [("exp(-norm(x-z)**3)", 1), ("exp(-norm(x-z, 1)**2)", 2), ("tanh(dot(x,z))", 3)],
)
def test_counterexample_shows_its_matrix(text, dim):
    display = plot.CounterexampleDisplay.from_verdict(kn.verify.prove(text, dim))
    assert_allclose(display.matrix, kn.Formula(text)(display.points), atol=1e-12)
    form = display.coefficients @ display.matrix @ display.coefficients
    assert display.ax_[1].get_title() == f"aᵀKa = {form:.3g} < 0"


@pytest.mark.parametrize(("text", "title"), [("log(dot(x,z))", "undefined"), ("x[0]*z[1]", "≠")])
def test_other_refutations_say_what_fails(text, title):
    display = plot.CounterexampleDisplay.from_verdict(kn.verify.prove(text))
    assert title in display.ax_[1].get_title()


def test_a_negative_transform_is_drawn():
    verdict = replace(kn.verify.prove("-1"), problem=read("max(0,1-norm(x-z))**1.125", 2, "real"))
    found = [Wave(2, Fraction(1, 24), Fraction(cosine, 100), 10**7, 24) for cosine in range(90, 99)]
    for wave in (next(w for w in found if w.is_negative_for(verdict.problem)), Edge(2, 1, 1.125)):
        witness = kn.verify.Counterexample("spectrum", (), wave=wave)
        display = plot.CounterexampleDisplay.from_verdict(replace(verdict, counterexample=witness))
        (distances, values), (_, right) = display.curves.values()
        assert_allclose(values, np.maximum(0, 1 - distances) ** 1.125, atol=1e-12)
        assert (right.min() < 0) == ("negative" in display.ax_[1].get_title()) == (wave in found)


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="two columns"):
        plot.MarginDisplay.from_estimator(kn.SVC().fit(X[:, :1], y), X[:, :1])
    with pytest.raises(ValueError, match="training data"):
        plot.MarginDisplay.from_estimator(kn.SVC().fit(X, y), X[:9], grid_resolution=5)
    with pytest.raises(ValueError, match="a classifier"):
        plot.MarginDisplay.from_estimator(kn.SVR().fit(X, y), X)
    with pytest.raises(ValueError, match="kernel object"):
        plot.GramDisplay.from_kernel("rbf", X)
    with pytest.raises(ValueError, match="needs 2 axes"):
        plot.GramDisplay.from_kernel(kn.RBF(), X, ax=pyplot.gca())
    with pytest.raises(ValueError, match="invalid verdict"):
        plot.CounterexampleDisplay.from_verdict(kn.verify.prove(kn.RBF()))


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import kernelnb as kn; "
        "kn.plot.ProfileDisplay([0], [[1]], ['k']).plot()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "the extra 'plot'" in run.stderr.splitlines()[-1]


def test_the_legend_leaves_room_for_a_title():
    ax = plot.MarginDisplay.from_estimator(kn.SVC().fit(X, y), X, y, grid_resolution=10).ax_
    title = ax.set_title("A title")
    ax.figure.canvas.draw()
    assert not ax.get_legend().get_window_extent().overlaps(title.get_window_extent())


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_posterior_along_dates_beside_labels(zone):
    dates = pd.date_range("2020-01-01", periods=6, tz=zone)
    frame = pd.DataFrame({"shop": list("abbbac"), "day": dates, "price": [1, 2, 3, 4, 5, 9]})
    in_days = FunctionTransformer(lambda f: f.assign(day=(f["day"] - dates[0]).dt.days))
    kernel = kn.RBF().on(["day", "price"]) + kn.Categorical().on("shop") + kn.White()
    model = make_pipeline(in_days, kn.GaussianProcessRegressor(kernel, optimizer=None))
    model.fit(frame, sales := pd.Series(np.arange(6.0), name="sales"))
    options = {"column": "day", "limits": ("2020-01-01", dates[-1]), "grid_resolution": 6}
    display = plot.PosteriorDisplay.from_estimator(model, frame, sales, **options)
    assert list(display.grid) == list(dates) and display.ax_.get_ylabel() == "sales"
    assert_allclose(display.mean, model.predict(frame.assign(shop="b", price=3.5)))
    assert plot.PosteriorDisplay.from_estimator(model, frame, column="day").grid[-1] > dates[-1]
    with pytest.raises(ValueError, match="'shop' holds neither"):
        plot.PosteriorDisplay.from_estimator(model, frame)


def test_posterior():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = kn.GaussianProcessRegressor(kn.RBF() + kn.White(0.1), optimizer=None).fit(frame, y)
    options = {"column": "b", "limits": (0, 1), "grid_resolution": 5, "level": 0.6827}
    display = plot.PosteriorDisplay.from_estimator(model, frame, y, n_draws=2, **options)
    line = pd.DataFrame({"a": np.median(X[:, 0]), "b": np.linspace(0, 1, 5)})
    mean, std = model.predict(line, return_std=True)
    band = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [min(mean - std), max(mean + std)], atol=1e-4)
    assert display.ax_.get_xlabel() == "b" and len(display.ax_.lines) == 3
    pipeline = make_pipeline(StandardScaler(), model).fit(frame, y)
    narrow, wide = (
        plot.PosteriorDisplay.from_estimator(pipeline, frame, noise=noise).std
        for noise in (False, True)
    )
    assert_allclose(wide**2 - narrow**2, 0.1)
    with pytest.raises(ValueError, match="Gaussian process"):
        plot.PosteriorDisplay.from_estimator(kn.SVR().fit(X, y), X)
