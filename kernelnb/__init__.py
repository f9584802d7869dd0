"""Kernel methods in pure Python, compiled by Numba and proved by SymPy."""

import importlib
from typing import Any

from kernelnb import moved

__version__ = "0.1.0"
moved.install()

# Names load on first use, so a program pays only for the parts that it needs.
_MODULES = {
    "kernels.base": "Kernel",
    "kernels.vector": "Linear Polynomial RBF Laplacian Sigmoid Matern RationalQuadratic Periodic "
    "Cosine Chi2 HistogramIntersection Tanimoto Bilinear Constant",
    "kernels.formula": "Formula",
    "kernels.discrete": "Subsequence Spectrum Subset",
    "kernels.basis_functions": "MonomialBasis GaussianBasis SigmoidBasis",
    "kernels.matrices": "mercer_features check_gram",
    "kernels.rkhs": "RKHSFunction",
    "estimators.svc": "SVC NuSVC",
    "estimators.svr": "SVR NuSVR",
    "estimators.one_class": "OneClassSVM",
    "estimators.svccv": "SVCCV",
    "estimators.ridge": "KernelRidge KernelRidgeCV",
    "estimators.logistic": "KernelLogisticRegression",
    "estimators.pca": "KernelPCA",
    "estimators.discriminant": "KernelDiscriminantAnalysis",
    "estimators.kmeans": "KernelKMeans",
    "estimators.neighbors": "KernelNeighborsClassifier KernelNeighborsRegressor",
    "estimators.nystroem": "Nystroem",
    "storage.archive": "save load",
    "engine.threads": "thread_limit",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("verify", "plot"):
        return importlib.import_module(f"kernelnb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelnb' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"kernelnb.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
