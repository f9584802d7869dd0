"""Rewriting the JSON of an older file as the current format would have it."""

from __future__ import annotations

from typing import Any

from kernelnb.estimators.common.base import KernelEstimator
from kernelnb.kernels.discrete import VERSION_1
from kernelnb.kernels.parameters import defaults
from kernelnb.storage.classes import class_named


def _keep_first_dna_rule(value: Any) -> Any:
    """Version 2 changed how DNA is read. An estimator's parameters are for its next fit."""
    match value:
        case {"object": ["Spectrum", {"reverse_complement": True} as state]}:
            return {"object": ["Spectrum", state | {"reverse_complement": VERSION_1}]}
        case {"object": [name, state]}:
            parameters = _estimator_parameters(name)
            changed = {
                key: _keep_first_dna_rule(item)
                for key, item in state.items()
                if key not in parameters
            }
            return {"object": [name, state | changed]}
        case dict():
            return {tag: _keep_first_dna_rule(content) for tag, content in value.items()}
        case list():
            return [_keep_first_dna_rule(member) for member in value]
    return value


def _estimator_parameters(class_name: str) -> set[str]:
    kind = class_named(class_name)
    return set(defaults(kind.__init__)) if kind and issubclass(kind, KernelEstimator) else set()


# The first takes version 1 to version 2, and so on.
_MIGRATIONS = [_keep_first_dna_rule]
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate(model: Any, version: int) -> Any:
    """The `model` entry of a manifest of that version, in the current format."""
    for migration in _MIGRATIONS[version - 1 :]:
        model = migration(model)
    return model
