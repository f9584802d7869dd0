"""The file: an uncompressed zip of `model.json` and `.npy` arrays. docs/files.md has the format."""

from __future__ import annotations

import functools
import json
import math
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

import kernelnb
from kernelnb.data.files import replacing
from kernelnb.engine.memory import require_memory
from kernelnb.exceptions import ModelFileError
from kernelnb.state import FORMAT_VERSION, require_readable
from kernelnb.storage.decoding import Decoder
from kernelnb.storage.encoding import ARRAY_KINDS, SAVEABLE, Encoder

_MANIFEST = "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, a kernel or an `RKHSFunction` to one file.

    The file appears whole or not at all, so a failed save leaves an older one as it was.

    Parameters
    ----------
    model : estimator, Kernel or RKHSFunction
        What to save. An estimator need not be fitted.
    path : str or path-like
        Where to write. The usual suffix is ".knb".

    Examples
    --------
    >>> import tempfile
    >>> import kernelnb as kn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     kn.save(2 * kn.RBF(0.5), f"{folder}/kernel.knb")
    ...     print(kn.load(f"{folder}/kernel.knb"))
    2 * RBF(gamma=0.5)
    """
    if not isinstance(model, SAVEABLE):
        raise TypeError(
            f"save takes kernelnb's estimators and kernels; got {type(model).__name__}."
        )
    encoder = Encoder()
    manifest = {
        "format": "kernelnb",
        "version": FORMAT_VERSION,
        "written_by": kernelnb.__version__,
        "model": encoder.encode(model, type(model).__name__),
    }
    with replacing(path) as file:
        _write(file, manifest, encoder.arrays)


def _write(file: BinaryIO, manifest: dict[str, Any], arrays: list[np.ndarray]) -> None:
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text.encode("utf-8", "surrogatepass"))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A file from this release or an earlier one.

    Returns
    -------
    estimator, Kernel or RKHSFunction
        What was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not kernelnb's, or has a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import kernelnb as kn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     kn.save(kn.SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/model.knb")
    ...     model = kn.load(f"{folder}/model.knb")
    >>> model.predict([[0.9]]).tolist()
    ['yes']
    """
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        require_memory(size, f"Loading {path}", "Open it on a larger machine.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, size)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {path}: {error}") from None
        except Exception as error:  # damage can surface as almost any error of a reader
            raise ModelFileError(
                f"Cannot load {path}: it is truncated, damaged or not a kernelnb file "
                f"({type(error).__name__}: {error})."
            ) from error


def _read(archive: zipfile.ZipFile, size: int) -> Any:
    members = archive.infolist()
    if sum(member.file_size for member in members) > size:
        raise ModelFileError("its contents are larger than the file, which kernelnb never writes.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "kernelnb" or manifest["version"] < 1:
        raise ModelFileError("it is not a kernelnb file.")
    require_readable(manifest["version"], "it")
    decoder = Decoder(functools.cache(functools.partial(_array, archive)), manifest["version"])
    model = decoder.decode(manifest["model"])
    if not isinstance(model, SAVEABLE):
        raise ModelFileError("it holds no estimator or kernel.")
    return model


def _array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        promised = math.prod(shape) * dtype.itemsize
        is_plain = dtype.kind in ARRAY_KINDS and dtype.itemsize and max(shape, default=0) < 2**40
        if not is_plain or promised != info.file_size - member.tell():
            raise ModelFileError(
                f"{info.filename} does not hold the {dtype} {shape} that it declares."
            )
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
