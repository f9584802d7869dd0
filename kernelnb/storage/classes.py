"""The only classes that a file may name."""

import importlib

import kernelnb

# Beside the public names: the parts that kernels and models are built from, and splitters for `cv`.
_OTHERS = {
    "kernelnb.kernels.algebra": "Sum Product Scaled Power Exponential PolynomialOf Weighted "
    "Normalized Gaussian Composed OnColumns Named",
    "kernelnb.kernels.external": "Precomputed",
    "kernelnb.kernels.resolve": "AdditiveChi2",
    "kernelnb.kernels.surrogates": "ShiftedLinear Shifted Completed Separation Exponent "
    "ByDifferences",
    "sklearn.model_selection": "KFold StratifiedKFold GroupKFold StratifiedGroupKFold ShuffleSplit "
    "StratifiedShuffleSplit GroupShuffleSplit RepeatedKFold RepeatedStratifiedKFold LeaveOneOut "
    "LeavePOut LeaveOneGroupOut LeavePGroupsOut TimeSeriesSplit PredefinedSplit",
}
_HOMES = {name: module for module, names in _OTHERS.items() for name in names.split()}
_HOMES |= dict.fromkeys(kernelnb.__all__, "kernelnb")


def class_named(name: str) -> type | None:
    found = getattr(importlib.import_module(_HOMES[name]), name) if name in _HOMES else None
    return found if isinstance(found, type) else None
