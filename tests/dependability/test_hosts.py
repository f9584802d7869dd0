"""Unusual machines, interpreters and settings."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor

import kernelnb as kn
from kernelnb.engine.memory import memory_limit
from tests.dependability.models import X, Y
from tests.processes import SMOKE_TEST, run_code

PROOF = "from kernelnb import verify; assert verify.prove('dot(x, z)').status == 'valid'"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {"memory.max": "1000"}, 1000),
        ("0::/jobs/7/step", {"jobs/7/memory.max": "500", "jobs/7/step/memory.max": "max"}, 500),
        ("0::/jobs/7", {"jobs/8/memory.max": "500"}, None),
        ("3:cpu:/a\n2:memory:/a/b", {"memory/a/b/memory.limit_in_bytes": "700"}, 700),
        ("2:memory:/docker/f00", {"memory/memory.limit_in_bytes": "600"}, 600),
        (None, {}, None),
    ],
)
def test_the_memory_limit_is_that_of_our_own_group(membership, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == (expected or psutil.virtual_memory().total)


def test_the_prover_beside_start_up_code_that_prints(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome\\nto the cluster', end='')")
    assert run_code(PROOF, PYTHONPATH=tmp_path).count("Welcome") == 1


@pytest.mark.parametrize("executable", [None, ""])
def test_the_prover_in_an_embedded_interpreter(executable):
    run_code(f"import sys; sys.executable = {executable!r}; {PROOF}")


def test_progress_without_a_console(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert_array_equal(kn.SVC(verbose=True).fit(X, Y).predict(X), kn.SVC().fit(X, Y).predict(X))


def test_an_empty_bounds_check_setting():
    run_code(SMOKE_TEST, NUMBA_BOUNDSCHECK="")


def test_disabled_compilation_is_named():
    with pytest.raises(AssertionError, match=r"RuntimeError: .*NUMBA_DISABLE_JIT"):
        run_code(SMOKE_TEST, NUMBA_DISABLE_JIT=1)


@pytest.mark.parametrize("table", [pa.table, pl.DataFrame])
def test_frames_of_other_libraries(table):
    numbers = {"a": X[:, 0], "b": X[:, 1].astype(int)}
    mixed = numbers | {"text": [f"row {int(v)}" for v in X[:, 2]]}
    for kernel, columns in ("rbf", numbers), (kn.RBF().on("b") + kn.Spectrum(2).on("text"), mixed):
        frame = table(columns)
        model = kn.KernelRidge(kernel=kernel).fit(frame, Y)
        expected = kn.KernelRidge(kernel=kernel).fit(pd.DataFrame(columns), Y)
        if not hasattr(DummyRegressor().fit(frame, Y), "feature_names_in_"):
            pytest.skip("this scikit-learn does not read this library's column names")
        assert list(model.feature_names_in_) == list(columns)
        assert_array_equal(model.predict(frame), expected.predict(pd.DataFrame(columns)))
        reordered = frame.select(list(columns)[::-1])
        assert_array_equal(model.functions_[0](reordered), model.predict(frame))
    assert_array_equal(kn.Spectrum(2)(frame["text"]), kn.Spectrum(2)(mixed["text"]))


def test_dates_and_gaps_in_an_arrow_table_are_refused():
    with pytest.raises(ValueError, match="dates"):
        kn.RBF()(pa.table({"when": np.arange(3).astype("M8[s]"), "x": [1, 2, 3]}))
    with pytest.raises(ValueError, match="NaN, first at row 1, column 'x'"):
        kn.RBF()(pa.table({"x": [1, None, 3]}))


def test_choosing_columns_by_name_compares_each_name_a_few_times():
    class Name(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    names = [f"gene {number}" for number in range(500)]
    frame = pd.DataFrame(np.eye(3, 500), columns=pd.Index(map(Name, names), object))
    assert_array_equal(kn.Linear().on(names[::-1])(frame, frame.iloc[:, ::-1]), np.eye(3))
    assert 0 < Name.comparisons < 20 * len(names)
