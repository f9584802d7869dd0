"""What a released version saved or pickled opens, and answers as it did."""

import dataclasses
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kernelnb as kn
from tests.dependability.released import results

FILES = {}
for folder in "version1", "version2", "version3":
    with zipfile.ZipFile(Path(__file__).parent / folder / "fitted.zip") as archive:
        FILES |= {f"{folder}/{name}": archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("file", [name for name in FILES if not name.endswith(".npy")])
def test_released_object_answers_as_it_did(file, tmp_path):
    stem, _, kind = file.partition(".")
    name = stem.partition("/")[2]
    if kind == "pickle":
        thing = pickle.loads(FILES[file])
    else:
        (tmp_path / "model.knb").write_bytes(FILES[file])
        thing = kn.load(tmp_path / "model.knb")
    expected = np.load(io.BytesIO(FILES[f"{stem}.npy"]))
    # On timestamps, version 2's own sums were rounded by 1e-8 of their values.
    tolerance = 1e-7 if name.endswith("stamps") else 1e-9
    for copied in thing, pickle.loads(pickle.dumps(thing)):
        np.testing.assert_allclose(results(name, copied), expected, rtol=tolerance, atol=tolerance)


# More verdicts that commit 3bba4ab pickled, as STATUS-NAME.pickle. Never regenerate them.
with zipfile.ZipFile(Path(__file__).parent / "version1" / "verdicts.zip") as archive:
    VERDICTS = {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("file", VERDICTS)
def test_verdicts_of_version_1_print_and_check(file):
    verdict, status = pickle.loads(VERDICTS[file]), file.partition("-")[0]
    assert repr(verdict).startswith(f"{status}: ") and status in verdict.latex()
    assert verdict.check() and pickle.loads(pickle.dumps(verdict)).check()
    assert not dataclasses.replace(verdict, dim=99).check()
