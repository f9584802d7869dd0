import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import RepeatedKFold

import kernelnb as kn
from kernelnb.exceptions import ModelFileError
from kernelnb.storage import archive
from tests.dependability.models import NAMES, X, Y, make, outputs

FIXTURES = Path(__file__).parent / "version1"
TEXTS = [
    "".join("aé\0😀\ud83d"[int(v) % 5] for v in row) + "z" * (n % 4) for n, row in enumerate(X)
]
FRAME = pd.DataFrame({"age": X[:, 0], "title": pd.Series(TEXTS, dtype=object), "note": "secret"})
INPUTS = {
    "dense": ("rbf", X),
    "offset": ("linear", X + 1e3),
    "sparse": (kn.Laplacian([0.1, 0.2, 0.3, 0.4]), sparse.csr_array(X)),
    "precomputed": ("precomputed", kn.RBF(0.1)(X)),
    "sets": (kn.Subset().normalized(), [{(1, "a"), b"b", *row} for row in X]),
    "frame": (kn.RBF().on("age") + kn.Subsequence(range(1, 3)).on("title").named("text"), FRAME),
}
FIRST_NAMES = [name for name in NAMES if not name.startswith(("GaussianProcess", "KernelCCA"))]
PUBLIC = [getattr(kn, name) for name in kn.__all__]
KERNELS = [
    *(kind() for kind in PUBLIC if kind.__module__ == kn.RBF.__module__ and kind != kn.Bilinear),
    kn.Bilinear(np.eye(4)),
    kn.Formula("exp(-g * norm(x - z))", g=0.5),
    (2 * kn.Matern(nu=np.inf) * kn.Cosine() ** 2).exp().polynomial([1, 2]).gaussian(0.01),
    kn.Linear().compose(kn.MonomialBasis(2)).on(slice(1, 3)).normalized().named("basis"),
    kn.Linear().compose(kn.GaussianBasis(X[:3]))
    + kn.Linear().compose(kn.SigmoidBasis([0, 1])).on(0),
    kn.Subsequence([1, 2]),
    kn.Spectrum(2),
    kn.Subset(),
]


def kernel_values(kernel):
    if isinstance(kernel, kn.Subset):
        return kernel(INPUTS["sets"][1][:6])
    return kernel(TEXTS[:6] if isinstance(kernel, kn.Subsequence | kn.Spectrum) else X[:6])


def data_of(name):
    """The rows of a stored model, whose name may end in their kind, as "SVC-sparse" does."""
    return INPUTS.get(name.partition("-")[2], INPUTS["dense"])[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.knb"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", INPUTS)
def test_every_way_of_copying_gives_the_same_bits(name, kind, path):
    kernel, data = INPUTS[kind]
    options = {"nu": 0.95} if name == "NuSVC" else {}  # the classes overlap for a linear kernel
    model = make(name, kernel=kernel, **options).fit(data, Y)
    expected = outputs(model, data)
    kn.save(model, path)
    assert b"secret" not in path.read_bytes()
    copies = [kn.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    joblib.dump(model, path)
    for other in (*copies, joblib.load(path, mmap_mode="r")):
        assert vars(other).keys() == vars(model).keys() and other.get_params() == model.get_params()
        np.testing.assert_array_equal(outputs(other, data), expected)


@pytest.mark.parametrize(
    "model",
    [
        *(make(name, rank=9) for name in NAMES if "rank" in make(name).get_params()),
        kn.SVC(probability=True, C=np.float32(2), class_weight={0: 2}),
        kn.SVR(epsilon=9),
        kn.KernelPCA(2, fit_inverse_transform=True, random_state=np.random.RandomState(0)),
        kn.SVCCV(gammas=np.array([0.1, 1]), cv=RepeatedKFold(n_splits=2, n_repeats=2)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings(model, path):
    kn.save(model, path)
    assert vars(kn.load(path)).keys() == vars(model).keys()
    kn.save(model.fit(X, Y), path)
    np.testing.assert_array_equal(outputs(kn.load(path), X), outputs(model, X))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_kernels(kernel, path):
    kn.save(kernel, path)
    assert kn.load(path) == kernel


def test_functions(path):
    kn.save(function := kn.RKHSFunction(kn.RBF(), X, Y), path)
    np.testing.assert_array_equal(kn.load(path)(X), function(X))


def test_version_1_files_still_open():
    with np.load(FIXTURES / "expected.npz") as expected:
        assert set(FIRST_NAMES) < set(expected)
        for name in expected:
            loaded = kn.load(FIXTURES / f"{name}.knb")
            if isinstance(loaded, kn.Kernel):
                found = kernel_values(loaded)
            elif isinstance(loaded, kn.RKHSFunction):
                found = loaded(X)
            else:
                found = outputs(loaded, data_of(name))
            np.testing.assert_allclose(found, expected[name], atol=1e-9, err_msg=name)


def squared(rows, other=None):
    return rows**2 if other is None else rows @ other.T


@pytest.mark.parametrize("kernel", [kn.RBF().compose(squared), squared])
def test_a_python_function_is_refused_by_name(kernel, path):
    with pytest.raises(ValueError, match=r"SVC.kernel.*function squared"):
        kn.save(kn.SVC(kernel=kernel).fit(X, Y), path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(file, *_):
        file.write(b"half")
        raise OSError("No space left on device")

    kn.save(kn.RBF(2), path)
    monkeypatch.setattr(archive, "_write", full_disk)
    with pytest.raises(OSError, match="No space"):
        kn.save(kn.RBF(3), path)
    assert kn.load(path) == kn.RBF(2) and list(path.parent.iterdir()) == [path]


def members(name):
    with zipfile.ZipFile(FIXTURES / f"{name}.knb") as file:
        return {member: file.read(member) for member in file.namelist()}


def write(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for member, content in contents.items():
            file.writestr(member, content)
    return path


def changed(content, change):
    np.save(buffer := io.BytesIO(), change(np.load(io.BytesIO(content))))
    return buffer.getvalue()


@given(st.data())
def test_truncated_or_flipped_bytes_never_give_a_different_model(tmp_path_factory, data):
    content, path = (
        bytearray((FIXTURES / "SVC.knb").read_bytes()),
        tmp_path_factory.mktemp("f") / "m",
    )
    at = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:at])
    with pytest.raises(ModelFileError, match="truncated"):
        kn.load(path)
    content[at] ^= 0x10
    path.write_bytes(content)
    try:
        model = kn.load(path)
    except ModelFileError:
        return
    np.testing.assert_array_equal(outputs(model, X), outputs(kn.load(FIXTURES / "SVC.knb"), X))


@pytest.mark.parametrize("name", [*FIRST_NAMES, "SVC-sparse", "SVC-precomputed"])
def test_a_shortened_array_is_refused_or_unused(name, path):
    original, data, refused = members(name), data_of(name), 0
    expected = outputs(kn.load(FIXTURES / f"{name}.knb"), data)
    for member in original.keys() - {"model.json"}:
        write(path, original | {member: changed(original[member], lambda array: array[:-1])})
        try:
            model = kn.load(path)
        except ModelFileError:
            refused += 1
        else:
            np.testing.assert_array_equal(outputs(model, data), expected)
    assert refused >= 2


@pytest.mark.parametrize("name", ["SVC-sparse", "SVC-precomputed"])
def test_indices_out_of_range_are_refused(name, path):
    wild = lambda a: (
        a + 10**6 * (np.arange(len(a)) == 1) if a.dtype.kind == "i" and len(a) > 3 else a
    )
    contents = {m: changed(c, wild) if m.endswith("npy") else c for m, c in members(name).items()}
    with pytest.raises(ModelFileError, match=r"damaged|out of range"):
        kn.load(write(path, contents))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "newer format version 99"),
        ({"model": {"object": ["save", {}]}}, "unknown class 'save'"),
        ({"model": {"object": ["SVC", {"predict": 1}]}}, "predict cannot be stored"),
        ({"model": {"object": ["RBF", {"gamma": -1}]}}, "gamma must be"),
        ({"model": {"standardised": [None, 0.0, 0.0]}}, "median or scale"),
        ({"model": {"standardised": [None, 0.0, {"float": "inf"}]}}, "median or scale"),
        ({"model": {"standardised": [None, {"decimal": "1.5"}, 1.0]}}, "median or scale"),
        ({"model": {"converted": [None, "save"]}}, "unknown conversion 'save'"),
        ({"model": 3}, "no estimator or kernel"),
    ],
)
def test_bad_manifests(change, message, path):
    contents = members("SVC")
    contents["model.json"] = json.dumps(json.loads(contents["model.json"]) | change)
    with pytest.raises(ModelFileError, match=message):
        kn.load(write(path, contents))


def test_oversized_and_pickled_contents(path):
    contents = members("SVC")
    with pytest.raises(ModelFileError, match="larger than the file"):
        kn.load(write(path, contents | {"0.npy": bytes(10**7)}, zipfile.ZIP_DEFLATED))
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(huge := io.BytesIO(), header)
    for content in (huge.getvalue(), changed(contents["0.npy"], lambda a: a.astype(object))):
        with pytest.raises(ModelFileError, match="does not hold"):
            kn.load(write(path, contents | {"0.npy": content}))
