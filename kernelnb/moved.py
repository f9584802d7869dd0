"""Finding the modules that released pickles name, now that their classes live elsewhere.

Pickle imports a module before it looks for a class, so the old name must still import.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_HOMES = {
    "kernelnb.estimators.geometry": "kernelnb.kernels.surrogates",
    "kernelnb.estimators.spelling": "kernelnb.kernels.named",
    "kernelnb.kernels.bases": "kernelnb.kernels.basis_functions",
    "kernelnb.kernels.data": "kernelnb.data.forms",
    "kernelnb.verify.counterexample": "kernelnb.verify.trusted.counterexample",
    "kernelnb.verify.proof": "kernelnb.verify.trusted.proof",
}


class _Importer:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_NEW_HOMES[module.__name__])


def install() -> None:
    """Last in line, so that it is asked only about modules that do not exist."""
    sys.meta_path.append(_Importer())
