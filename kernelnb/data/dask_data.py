"""A Dask array in the place of clean data."""

from __future__ import annotations

from typing import Any

from kernelnb.data import partitioned
from kernelnb.data.forms import Data, Reads, read


class DaskData:
    """Indexing fetches those rows."""

    def __init__(self, X: Any, reads: Reads) -> None:
        self.array, self.reads = partitioned.for_many_passes(X), reads
        self.shape = self.array.shape
        if not all(self.shape):
            raise ValueError(f"X is empty: its shape is {self.shape}.")

    def __getitem__(self, rows: Any) -> Data:
        return read(self.array[rows].compute(), self.reads)
