"""The entries of a class's `_saved_state`. `load` checks a file against them."""

from __future__ import annotations

from types import EllipsisType
from typing import NamedTuple

# A length; or a name, on which all of a class's arrays must agree; or `...` for one optional axis.
# The name "anchors" counts the stored rows.
Axis = int | str | EllipsisType


class Field(NamedTuple):
    """Without a `kind`, any value, which may be absent."""

    kind: str | None = None  # "f" for finite floats, "i" for integers, "*" for an array of any type
    shape: tuple[Axis, ...] = ()
    optional: bool = False  # whether an array may be absent or None
    below: str | None = None  # the axis that these integers index
    attribute: str | None = None  # if the attribute is no longer named as its key is


def floats(*shape: Axis, optional: bool = False) -> Field:
    return Field("f", shape, optional)


def integers(*shape: Axis, optional: bool = False, below: str | None = None) -> Field:
    return Field("i", shape, optional, below)


def values(*keys: str) -> dict[str, Field]:
    return dict.fromkeys(keys, Field())


CLASSES = {"classes_": Field("*", ("classes",))}
LANDMARKS = values("landmark_indices_", "trace_error_")
