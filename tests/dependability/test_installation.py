"""Installing the package, and the cache of compiled code that an installation keeps."""

import shutil

import numpy as np
import pytest

from tests.processes import ROOT, SMOKE_TEST, finish, run_code, start

COUNT_COMPILES = """
from numba.core import event
recorder = event.RecordingListener()
event.register("numba:compile", recorder)
"""


def test_cold_starts_at_once_then_a_damaged_cache(tmp_path):
    for process in [start("-c", SMOKE_TEST, NUMBA_CACHE_DIR=tmp_path) for _ in range(8)]:
        finish(process)
    compiles = lambda: int(
        run_code(
            COUNT_COMPILES + SMOKE_TEST + "print(len(recorder.buffer))", NUMBA_CACHE_DIR=tmp_path
        )
    )
    assert compiles() == 0
    for number, file in enumerate(tmp_path.rglob("*.bin")):
        content = file.read_bytes()
        file.write_bytes(
            content[:99] if number % 2 else content[:2000] + b"x" * 99 + content[2099:]
        )
    assert compiles() > 0
    assert compiles() == 0


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        ROOT / "kernelnb", tmp_path / "kernelnb", ignore=shutil.ignore_patterns("__pyc*")
    )
    return tmp_path


def test_an_upgrade_that_changes_only_a_callee(install):
    code = "import kernelnb as kn; print(kn.Laplacian()([[0.0]], [[4.0]])[0, 0])"
    assert float(run_code(code, cwd=install)) == pytest.approx(np.exp(-2.0 * 2))
    callee = install / "kernelnb" / "engine" / "simd" / "elementary.py"
    callee.write_text(callee.read_text().replace('x.call("sqrt")', 'x.call("sqrt") / 2'))
    assert float(run_code(code, cwd=install)) == pytest.approx(np.exp(-2.0))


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
    run_code(SMOKE_TEST, cwd=install, NUMBA_CACHE_DIR=None, **homes)
    assert not list(install.rglob("*.bin"))


def test_warmup_compiles_everything(tmp_path):
    assert str(tmp_path) in finish(start("-m", "kernelnb", "warmup", NUMBA_CACHE_DIR=tmp_path))
    code = """
        import importlib, pkgutil, kernelnb
        from kernelnb.engine.jit import _DiskCache
        for found in pkgutil.walk_packages(kernelnb.__path__, "kernelnb."):
            if found.name.startswith(("kernelnb.engine", "kernelnb.linalg", "kernelnb.solvers")):
                for name, value in vars(importlib.import_module(found.name)).items():
                    if isinstance(getattr(value, "_cache", None), _DiskCache):
                        print(value.__name__)
    """
    assert set(run_code(code).split()) == {p.name.split("-")[0] for p in tmp_path.rglob("*.bin")}
    before = set(tmp_path.rglob("*.bin"))
    suites = ["tests/dependability/test_messy_data.py", "-k", "clean_result or booleans"]
    finish(start("-m", "pytest", "-qx", *suites, "tests/estimators/svm", NUMBA_CACHE_DIR=tmp_path))
    assert set(tmp_path.rglob("*.bin")) == before


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the git checkout")
def test_the_wheel_and_the_git_url_install_and_train(tmp_path):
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
        assert run_code(code, cwd=target) == f"{target}/kernelnb/__init__.py [4]\n"
