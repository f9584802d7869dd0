"""Proofs about kernels: `prove` decides validity, and `feature_map` checks a feature map."""

import importlib
from typing import Any

# Names load on first use, so the worker process that searches never imports Numba.
_HOMES = {
    "prove": "decision",
    "Verdict": "verdict",
    "Proof": "trusted.proof",
    "Counterexample": "trusted.counterexample",
    "feature_map": "identities",
    "Series": "identities",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
