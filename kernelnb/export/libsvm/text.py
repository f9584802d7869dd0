"""A record as lines of text: a header of keywords, then `SV` and a line for each support vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.exceptions import ModelFileError
from kernelnb.export.libsvm.record import CLASSIFIERS, KERNEL_PARAMETERS, SVM_TYPES, Record
from kernelnb.kernels.algebra import MAX_DEGREE

_LARGEST_INT = 2**31 - 1


def lines_of(record: Record) -> Iterator[str]:
    """Numbers keep all their digits, of which LIBSVM writes eight and reads all."""
    vectors, is_classifier = record.vectors, record.svm_type in CLASSIFIERS
    header: dict[str, Any] = {
        "svm_type": record.svm_type,
        "kernel_type": record.kernel_type,
        **record.parameters,
        "nr_class": record.coefficients.shape[1] + 1,
        "total_sv": vectors.shape[0],
        "rho": record.rho,
    }
    if is_classifier:
        header["label"] = record.labels
        if record.sigmoids is not None:
            header["probA"], header["probB"] = record.sigmoids.T
        header["nr_sv"] = record.counts
    for keyword, values in header.items():
        yield f"{keyword} {' '.join(map(str, np.ravel(values).tolist()))}\n"
    yield "SV\n"
    first = int(record.kernel_type != "precomputed")
    for row, own in enumerate(itertools.starmap(slice, itertools.pairwise(vectors.indptr))):
        entries = dict(zip(vectors.indices[own].tolist(), vectors.data[own].tolist(), strict=True))
        if row == 0:  # nothing else in the file tells of columns that end in zeros
            entries.setdefault(vectors.shape[1] - 1, 0)
        pairs = (f"{column + first}:{value!r}" for column, value in entries.items())
        yield " ".join([*map(repr, record.coefficients[row].tolist()), *pairs, "\n"])


def _number(word: str) -> float:
    try:
        if math.isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{word[:40]!r} is not a finite number.")


def _whole(least: int, most: int = _LARGEST_INT) -> Callable[[str], int]:
    def read(word: str) -> int:
        if (value := _number(word)) % 1 or not least <= value <= most:
            raise ValueError(f"{word!r} is not a whole number from {least} to {most}.")
        return int(value)

    return read


def _nonnegative(word: str) -> float:
    if (value := _number(word)) < 0:
        raise ValueError(f"{word} is negative.")
    return value


def _one_of(choices: Collection[str]) -> Callable[[str], str]:
    def read(word: str) -> str:
        if word not in choices:
            raise ValueError(f"{word[:40]!r} is none of {', '.join(choices)}.")
        return word

    return read


_KEYWORDS: dict[str, Callable[[str], Any]] = {
    "svm_type": _one_of(SVM_TYPES),
    "kernel_type": _one_of(KERNEL_PARAMETERS),
    "degree": _whole(0, MAX_DEGREE),
    "gamma": _nonnegative,
    "nr_class": _whole(2),
    "label": _whole(-_LARGEST_INT - 1),
    **dict.fromkeys(("total_sv", "nr_sv"), _whole(0)),
    **dict.fromkeys(("coef0", "rho", "probA", "probB", "prob_density_marks"), _number),
}


class Reader:
    """`line` is the number of the line that a fault is reported at."""

    def __init__(self, lines: Iterable[str], width: int | None, zero_based: bool) -> None:
        self.line, self.width, self.zero_based = 1, width, zero_based
        self._lines = self._words(lines)
        self._header: dict[str, tuple[int, list[Any]]] = {}
        self._last = ""

    def _words(self, lines: Iterable[str]) -> Iterator[list[str]]:
        for number, text in enumerate(lines, 1):
            if words := text.split():
                self.line, self._last = number, text
                yield words

    def read(self) -> Record:
        """The record, or a `ModelFileError` that names the line."""
        try:
            self._read_header()
            return self._record()
        except ValueError as error:
            raise ModelFileError(f"line {self.line}: {error}") from None

    def _read_header(self) -> None:
        for keyword, *words in self._lines:
            if keyword == "SV" and not words:
                return
            if keyword not in _KEYWORDS:
                raise ValueError(f"{keyword[:40]!r} is not a keyword of LIBSVM's model files.")
            if keyword in self._header:
                raise ValueError(f"{keyword} was already given in line {self._header[keyword][0]}.")
            self._header[keyword] = self.line, list(map(_KEYWORDS[keyword], words))
        raise ValueError("the file ends before the line 'SV'.")

    def _require(self, condition: Any, keyword: str, fault: str) -> None:
        if not condition:
            self.line = self._header[keyword][0]
            raise ValueError(f"{keyword} {fault}.")

    def _values(self, keyword: str, count: int = 1) -> list[Any]:
        if keyword not in self._header:
            raise ValueError(f"the header lacks {keyword}.")
        values = self._header[keyword][1]
        self._require(len(values) == count, keyword, f"has {len(values)} values, not {count}")
        return values

    def _record(self) -> Record:
        svm_type, kernel_type, classes, total = (
            self._values(name)[0] for name in ("svm_type", "kernel_type", "nr_class", "total_sv")
        )
        parameters = {name: self._values(name)[0] for name in KERNEL_PARAMETERS[kernel_type]}
        pairs, labels, counts, sigmoids = math.comb(classes, 2), [], [total], None
        if svm_type in CLASSIFIERS:
            labels, counts = self._values("label", classes), self._values("nr_sv", classes)
            self._require(len(set(labels)) == classes, "label", "names a class twice")
            self._require(sum(counts) == total, "nr_sv", f"does not add up to total_sv, {total}")
            if self._header.keys() & {"probA", "probB"}:
                sigmoids = np.column_stack([self._values(n, pairs) for n in ("probA", "probB")])
        else:
            self._require(classes == 2, "nr_class", f"must be 2 for {svm_type}")
        rho = np.array(self._values("rho", pairs))
        return Record(
            svm_type,
            kernel_type,
            parameters,
            rho,
            *self._support(total, classes - 1, kernel_type == "precomputed"),
            np.array(labels, np.int64),
            np.array(counts, np.int32),
            sigmoids,
        )

    def _support(
        self, total: int, others: int, is_precomputed: bool
    ) -> tuple[np.ndarray, sparse.csr_array]:
        coefficients = []
        rows: list[tuple[np.ndarray, np.ndarray]] = []
        for words in self._lines:
            if len(rows) == total:
                raise ValueError(f"there are more support vectors than total_sv, {total}.")
            if len(words) < others:
                raise ValueError(f"a support vector needs {others} coefficients.")
            coefficients.append(list(map(_number, words[:others])))
            rows.append((self._row_number if is_precomputed else self._entries)(words[others:]))
        if len(rows) < total:
            raise ValueError(f"the file ends after {len(rows)} of {total} support vectors.")
        starts = np.cumsum([0, *(len(own) for own, _ in rows)])
        columns = np.concatenate([np.zeros(0, np.int64), *(own for own, _ in rows)])
        values = np.concatenate([np.zeros(0), *(own for _, own in rows)])
        used = int(columns.max(initial=0)) + 1
        # LIBSVM puts a space after each entry, so such a row is whole if it has the last column.
        is_whole = self._last.endswith(" ") and rows and used - 1 in rows[-1][0]
        if rows and not (self._last.endswith("\n") or is_whole):
            raise ValueError("the file may be cut short. If it is whole, add a final line end.")
        shape = total, used if is_precomputed else self.width or used
        vectors = sparse.csr_array((values, columns, starts), shape)
        vectors.eliminate_zeros()
        return np.array(coefficients).reshape(total, others), vectors

    def _entries(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The columns, from 0, and the values of a row's `index:value` pairs."""
        columns, values, first, read_index = [-1], [], int(not self.zero_based), _whole(0)
        for word in words:
            index, colon, value = word.partition(":")
            if not colon:
                raise ValueError(f"{word[:40]!r} is not of the form index:value.")
            if (column := read_index(index) - first) < 0:
                raise ValueError("an index is 0. If columns count from 0, pass zero_based=True.")
            if column <= columns[-1]:
                raise ValueError(f"the index {index} does not rise above the one before.")
            if self.width and column >= self.width:
                raise ValueError(f"the index {index} is beyond n_features={self.width}.")
            columns.append(column)
            values.append(_number(value))
        return np.array(columns[1:], np.int64), np.array(values)

    def _row_number(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        if len(words) != 1 or not words[0].startswith("0:"):
            raise ValueError("under a precomputed kernel, a support vector is 0:row.")
        if (number := _whole(1)(words[0][2:])) > (self.width or number):
            raise ValueError(f"the row {number} is beyond n_features={self.width}.")
        return np.zeros(1, np.int64), np.array([float(number)])
