"""Installing the package, and the cache of compiled code that an installation keeps."""

import importlib
import pkgutil
import shutil

import numpy as np
import pytest

import kernelnb as kn
from kernelnb.engine import jit
from tests.processes import ROOT, SMOKE_TEST, finish, run_code, start
from tests.schedule import RAN_OTHER_TESTS

COUNT_COMPILES = """
from numba.core import event
recorder = event.RecordingListener()
event.register("numba:compile", recorder)
"""
# The cache treats all functions alike, and this job's two are quick to compile.
SMALL_JOB = """
import numpy as np, kernelnb as kn
X = np.arange(6.0).reshape(3, 2)
features = kn.Polynomial(2).feature_map(X)
assert np.allclose(features @ features.T, (X @ X.T + 1) ** 2)
"""


def count_compiles(job, cache):
    code = COUNT_COMPILES + job + "print(len(recorder.buffer))"
    return int(run_code(code, NUMBA_CACHE_DIR=cache))


def test_cold_starts_at_once_then_a_damaged_cache(tmp_path):
    race = f"""
        import multiprocessing, numba, kernelnb as kn
        kn.Polynomial, numba.njit(lambda: 0)()  # the imports, once for all
        context = multiprocessing.get_context("fork")
        line = context.Barrier(8)
        job = lambda: (line.wait(), exec({SMALL_JOB!r}))
        runners = [context.Process(target=job) for _ in range(line.parties)]
        for runner in runners:
            runner.start()
        for runner in runners:
            runner.join()
            assert runner.exitcode == 0
    """
    run_code(race, NUMBA_CACHE_DIR=tmp_path)
    assert count_compiles(SMALL_JOB, tmp_path) == 0
    assert len(list(tmp_path.rglob("*.bin"))) > 1
    for number, file in enumerate(tmp_path.rglob("*.bin")):
        content = file.read_bytes()
        file.write_bytes(
            content[:99] if number % 2 else content[:2000] + b"x" * 99 + content[2099:]
        )
    assert count_compiles(SMALL_JOB, tmp_path) > 0
    assert count_compiles(SMALL_JOB, tmp_path) == 0


@pytest.fixture
def used_cache(tmp_path_factory):
    """A copy of what the other tests have compiled."""
    cache = tmp_path_factory.mktemp("cache")
    if (folder := jit.cache_folders()[0]).exists():
        drafts = lambda _, names: [name for name in names if not name.endswith(".bin")]
        shutil.copytree(folder, cache / "kernelnb", ignore=drafts)
    return cache


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        ROOT / "kernelnb", tmp_path / "kernelnb", ignore=shutil.ignore_patterns("__pyc*")
    )
    return tmp_path


def test_an_upgrade_that_changes_only_a_callee(install, used_cache):
    code = "import kernelnb as kn; print(kn.Laplacian()([[0.0]], [[4.0]])[0, 0])"
    value = lambda: float(run_code(code, cwd=install, NUMBA_CACHE_DIR=used_cache))
    assert value() == pytest.approx(np.exp(-2.0 * 2))
    callee = install / "kernelnb" / "engine" / "simd" / "elementary.py"
    callee.write_text(callee.read_text().replace('x.call("sqrt")', 'x.call("sqrt") / 2'))
    assert value() == pytest.approx(np.exp(-2.0))


def test_a_zipped_install_is_cached_by_its_version(install):
    code = """
        import kernelnb as kn
        assert ".zip" in kn.__file__
        kn.__version__ += {!r}
        kn.Polynomial().feature_map([[1.0, 2.0]])
    """
    path, cache = (
        shutil.make_archive(install / "site", "zip", install, "kernelnb"),
        install / "home",
    )
    cache.mkdir()
    counts = []
    for suffix in ("", "", ".post1"):
        variables = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": cache}
        run_code(code.format(suffix), cwd=cache, **variables)
        counts.append(len(list(cache.rglob("*.bin"))))
    assert 0 < counts[0] == counts[1] == counts[2] / 2


def test_nowhere_to_write(install):
    # Files where the folders should be stop even root, whom permissions do not.
    for blocked in (install / "kernelnb" / "__pycache__", install / "home"):
        blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], install / "home")
    run_code(SMALL_JOB, cwd=install, NUMBA_CACHE_DIR=None, **homes)
    assert not list(install.rglob("*.bin"))


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory):
    """What `warmup` makes of an empty folder. The other tests get a copy."""
    cache = tmp_path_factory.mktemp("warm")
    assert str(cache) in finish(start("-m", "kernelnb", "warmup", NUMBA_CACHE_DIR=cache))
    shutil.copytree(cache / "kernelnb", jit.cache_folders()[0], dirs_exist_ok=True)
    return cache


def compiled_functions():
    for found in pkgutil.walk_packages(kn.__path__, "kernelnb."):
        if found.name.startswith(("kernelnb.engine", "kernelnb.linalg", "kernelnb.solvers")):
            for value in vars(importlib.import_module(found.name)).values():
                if isinstance(getattr(value, "_cache", None), jit._DiskCache):
                    yield value


def test_warmup_compiles_everything(warm_cache):
    names = {path.name.split("-")[0] for path in warm_cache.rglob("*.bin")}
    assert {function.__name__ for function in compiled_functions()} == names
    assert count_compiles(SMOKE_TEST, warm_cache) == 0


def test_the_tests_so_far_ran_only_what_warmup_compiles(request):
    """tests/schedule.py puts this straight after the tests of the SVMs and of messy input."""
    if RAN_OTHER_TESTS in request.config.stash:
        pytest.skip("other tests came first, and they may call compiled code with any types")
    folder = request.getfixturevalue("warm_cache") / "kernelnb"
    kn.SVC().fit([[0], [1]], [3, 4])
    missing = [
        (function.__name__, signature)
        for function in compiled_functions()
        for signature in function.signatures
        for path in function._cache._paths(signature, function.targetctx.codegen())[:1]
        if not (folder / path.name).exists()
    ]
    assert not missing


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the git checkout")
def test_the_wheel_and_the_git_url_install_and_train(tmp_path, used_cache):
    finish(start("-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT))
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    for number, source in enumerate([wheel, f"git+{ROOT.as_uri()}"]):
        target = tmp_path / str(number)
        finish(start("-m", "pip", "install", "-q", "--no-deps", "--target", target, source))
        assert {p.name.split("-")[0] for p in target.iterdir()} == {"kernelnb", "bin"}
        assert (target / "kernelnb" / "py.typed").exists()
        code = (
            "import kernelnb as k; print(k.__file__, k.SVC().fit([[0], [1]], [3, 4])"
            ".predict([[2]]))"
        )
        output = run_code(code, cwd=target, NUMBA_CACHE_DIR=used_cache)
        assert output == f"{target}/kernelnb/__init__.py [4]\n"
