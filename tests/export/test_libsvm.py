"""Model files go to LIBSVM and come from it."""

import ctypes
import math
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from threadpoolctl import threadpool_limits

import kernelnb as kn
from kernelnb.exceptions import ModelFileError
from kernelnb.export.libsvm import saving
from tests.awkward.data import KINDS, awkward
from tests.export.serving import assert_serves, own_rounding

svm, svmutil = (pytest.importorskip(f"libsvm.{name}") for name in ("svm", "svmutil"))

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(80, 4)).round(4), rng.normal(size=(200, 4))
X[rng.random(X.shape) < 0.3] = 0
Y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(size=80)
NAMES = np.array([7, -2, 30, 4])
LABELS = {count: NAMES[Y.argsort().argsort() * count // 80] for count in (2, 4)}
MACHINES = [kn.SVC(), kn.NuSVC(), kn.OneClassSVM(), kn.SVR(), kn.NuSVR()]
KERNELS = ["linear", "poly", "rbf", "sigmoid"]


@pytest.fixture(autouse=True, scope="module")
def serial_libsvm():
    """LIBSVM starts a parallel region for each row, which crawls on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "svm.model"


def nodes(rows, first=1):
    return [{i: value for i, value in enumerate(row, first) if value} for row in rows.tolist()]


def train(path, y, rows, options):
    model = svmutil.svm_train(svmutil.svm_problem(y, rows, isKernel="-t 4" in options), options)
    svmutil.svm_save_model(str(path), model)


def libsvm_predicts(path, rows, function=svm.libsvm.svm_predict_values):
    """Predictions, what else `function` gives, and the file's labels.

    `svmutil.svm_predict` overruns its buffer for ν-SVC with many classes.
    """
    model = svmutil.svm_load_model(str(path))
    count, is_kernel = model.get_nr_class(), model.param.kernel_type == 4
    width = math.comb(count, 2) if function is svm.libsvm.svm_predict_values else count
    outputs = [(ctypes.c_double * width)() for _ in rows]
    rows = [svm.gen_svm_nodearray(row, isKernel=is_kernel)[0] for row in rows]
    predictions = [function(model, row, out) for row, out in zip(rows, outputs, strict=True)]
    return np.array(predictions), np.array(outputs), model.get_labels()


def assert_agrees(model, path, rows, given=None, tolerance=1e-9):
    given = nodes(rows) if given is None else given
    predictions, values, labels = libsvm_predicts(path, given)
    np.testing.assert_allclose(model.predict(rows), predictions, tolerance, tolerance)
    if hasattr(model, "predict_proba"):
        shares = libsvm_predicts(path, given, svm.libsvm.svm_predict_probability)[1]
        expected = shares[:, np.argsort(labels)]
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=2e-7)
    if is_classifier(model):
        assert model.classes_.tolist() == sorted(labels)
        table = np.zeros((len(rows), len(labels), len(labels)))
        table[:, *np.triu_indices(len(labels), 1)] = values
        table = (table - table.transpose(0, 2, 1))[:, np.argsort(labels)][..., np.argsort(labels)]
        values = table[:, *np.triu_indices(len(labels), 1)] * (-1 if len(labels) == 2 else 1)
        model.set_params(decision_function_shape="ovo")
    if hasattr(model, "decision_function"):
        found = model.decision_function(rows).reshape(values.shape)
        np.testing.assert_allclose(found, values, tolerance, tolerance)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES, ids=repr)
def test_libsvm_reads_ours(machine, kernel, path):
    for y in LABELS.values() if is_classifier(machine) else [Y]:
        model = clone(machine).set_params(kernel=kernel, gamma=0.1, coef0=0.2)
        kn.save_libsvm(
            model.set_params(**{"nu": 0.9} if "nu" in vars(model) else {}).fit(X, y), path
        )
        assert_agrees(model, path, NEW, tolerance=1e-6)
        loaded = kn.load_libsvm(path)
        assert type(loaded) is type(model)
        assert_agrees(loaded, path, NEW)


@pytest.mark.parametrize(("machine", "kernel"), [(0, 0), (0, 1), (1, 2), (2, 2), (3, 3), (4, 2)])
def test_we_read_libsvms(machine, kernel, path):
    targets = [LABELS[2], -LABELS[2], LABELS[4]] if machine < 2 else [Y]
    for y in targets:
        train(path, y, nodes(X), f"-q -s {machine} -t {kernel} -d 2 -g 0.3 -r 0.2 -n 0.8 -b 1")
        model = kn.load_libsvm(path)
        assert hasattr(model, "predict_proba") == (machine < 2)
        kn.save(model, path.with_suffix(".knb"))
        for copy in (kn.load(path.with_suffix(".knb")), pickle.loads(pickle.dumps(model))):
            assert_agrees(copy, path, NEW)
        kn.save_libsvm(model, path)
        assert_agrees(model, path, NEW)


def test_ties_go_to_the_files_first_class_until_a_refit(path):
    train(path, LABELS[4], nodes(X), "-q -c 100 -b 1")
    model = kn.load_libsvm(path)
    assert_agrees(model, path, NEW)
    with pytest.raises(ValueError, match="coupling"):
        kn.to_onnx(model)
    assert_serves(kn.to_onnx(model.set_params(probability=False)), model, NEW)
    fresh = clone(model.set_params(C=100, probability=True)).fit(X, LABELS[4])
    assert (fresh.predict(NEW) != model.predict(NEW)).any()
    model.fit(X, LABELS[4])
    np.testing.assert_array_equal(model.predict(NEW), fresh.predict(NEW))
    np.testing.assert_array_equal(model.predict_proba(NEW), fresh.predict_proba(NEW))


def test_our_probabilities_and_searches(path):
    kn.save_libsvm(model := kn.SVC(probability=True).fit(X, LABELS[2]), path)
    assert_agrees(model, path, NEW)
    kn.save_libsvm(search := kn.SVCCV(Cs=[1, 3], cv=2).fit(X, LABELS[4]), path)
    assert_agrees(search.best_estimator_, path, NEW)


def test_precomputed(path):
    def numbered(matrix):
        return [{0: number, **row} for number, row in enumerate(nodes(matrix), 1)]

    gram, new = kn.Matern()(X), kn.Matern()(NEW, X)
    kn.save_libsvm(model := kn.SVC(kernel="precomputed").fit(gram, LABELS[4]), path)
    np.testing.assert_array_equal(kn.load_libsvm(path, n_features=80).support_, model.support_)
    train(path, LABELS[4], numbered(gram), "-q -t 4")
    loaded = kn.load_libsvm(path, n_features=80)
    assert_agrees(loaded, path, new, numbered(new))
    kn.save_libsvm(model, path)
    assert_agrees(model, path, new, numbered(new))


def test_sparse_rows_and_columns_that_end_in_zeros(path):
    rows, new = np.pad(X, ((0, 0), (20, 9))), np.pad(NEW, ((0, 0), (20, 9)), constant_values=0.1)
    kn.save_libsvm(model := kn.SVC().fit(sparse.csr_array(rows), LABELS[4]), path)
    assert_agrees(model, path, new)
    assert_agrees(kn.load_libsvm(path), path, new)
    train(path, LABELS[4], nodes(rows), "-q")
    assert kn.load_libsvm(path).n_features_in_ == 24
    assert_agrees(kn.load_libsvm(path, n_features=33), path, new)
    with pytest.raises(ModelFileError, match=r"line \d+: the index 24 is beyond n_features=23"):
        kn.load_libsvm(path, n_features=23)


def test_columns_that_count_from_zero(path):
    train(path, Y, nodes(X, first=0), "-q -s 3")
    with pytest.raises(ModelFileError, match="zero_based=True"):
        kn.load_libsvm(path)
    assert_agrees(kn.load_libsvm(path, zero_based=True), path, NEW, nodes(NEW, first=0))


def test_no_support_vectors(path):
    kn.save_libsvm(model := kn.SVR(epsilon=100).fit(X, Y), path)
    assert_agrees(model, path, NEW)
    assert_agrees(kn.load_libsvm(path, n_features=4), path, NEW)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", [kn.Linear(), kn.Polynomial(2)], ids=repr)
@pytest.mark.parametrize("machine", [kn.SVC(), kn.SVR()], ids=repr)
def test_awkward_tables_are_right_or_refused(machine, kernel, kind, path):
    table = awkward(kind, 60)
    model = clone(machine).set_params(kernel=kernel)
    model.fit(table.X, table.labels if is_classifier(model) else table.y)
    try:
        kn.save_libsvm(model, path)
    except ValueError as error:
        assert "rounding" in str(error)
        assert isinstance(kernel, kn.Polynomial) or kind == "sentinels"
    else:
        rows = table.X_new.astype(float)
        assert_agrees(model, path, rows, tolerance=max(1e-5, 30 * own_rounding(model, rows)))


def test_refusals_and_failures_keep_the_older_file(path, monkeypatch):
    path.write_text("older")
    cases = {
        "Matern": kn.SVR(kernel=kn.Matern()).fit(X, Y),
        "one gamma": kn.SVR(kernel=kn.RBF([1, 2, 3, 4])).fit(X, Y),
        "label '-2'": kn.SVC().fit(X, LABELS[2].astype(str)),
        "32-bit": kn.SVC().fit(X, LABELS[2] * 2**31),
        "break_ties": kn.SVC(break_ties=True).fit(X, LABELS[4]),
        "probability=False": kn.SVC(probability=True).fit(X, LABELS[4]),
        "KernelRidge": kn.KernelRidge().fit(X, Y),
        "not fitted": kn.SVC(),
    }
    for reason, model in cases.items():
        with pytest.raises((ValueError, TypeError), match=reason):
            kn.save_libsvm(model, path)

    def full_disk(record):
        yield "svm_type"
        raise OSError

    monkeypatch.setattr(saving, "lines_of", full_disk)
    with pytest.raises(OSError):
        kn.save_libsvm(kn.SVR().fit(X, Y), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["older"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace(" \n", "\n"),
        lambda text: text.replace(" ", "\t").replace("\n", "\n\n"),
        lambda text: text[:-1],
    ],
)
def test_files_as_editors_save_them(resave, path):
    train(path, LABELS[4], nodes(X + 1), "-q")
    expected = kn.load_libsvm(path).decision_function(NEW)
    path.write_bytes(resave(path.read_text()).encode())
    np.testing.assert_array_equal(kn.load_libsvm(path).decision_function(NEW), expected)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (1, "solver_type L2R_LR"),
        (2, "kernel_type matern"),
        (3, "gamma 0,25"),
        (3, "gamma -1"),
        (3, "degree 2000000000"),
        (4, "gamma 1"),
        (6, "rho 1 2"),
        (7, "label 1 1"),
        (7, "label 1 2.5"),
        (8, "nr_sv 1 1"),
        (12, "1 2:1 1:1"),
        (12, "1 1:nan"),
        (12, "1 1 1:1"),
        (12, "1:1 2:1"),
        (12, "1 1:\xff"),
    ],
)
def test_damage_is_reported_with_its_line(line, text, path):
    train(path, LABELS[2], nodes(X), "-q")
    lines = path.read_text().split("\n")
    lines[line - 1] = text
    path.write_text("\n".join(lines), encoding="latin-1")
    with pytest.raises(ModelFileError, match=f"svm.model, line {line}: "):
        kn.load_libsvm(path)


def test_no_truncated_file_loads(path):
    train(path, [1, 2, 3], nodes(X[:3] + 1), "-q")
    text = path.read_text()
    for damaged in [*(text[:size] for size in range(len(text) - 1)), text + "1 1 1:1\n"]:
        path.write_text(damaged)
        with pytest.raises(ModelFileError, match=r"line \d+"):
            kn.load_libsvm(path)
