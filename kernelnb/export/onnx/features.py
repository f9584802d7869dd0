"""Models that predict from weights on a kernel's explicit features."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from kernelnb.data.forms import Data
from kernelnb.engine import extended
from kernelnb.export.onnx.graph import Tensor
from kernelnb.export.onnx.kernels import BoundTensor, monomials
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps import forms
from kernelnb.kernels.feature_maps.blocks import Block
from kernelnb.kernels.feature_maps.finite import FeatureWeights, _ByClosureRules
from kernelnb.kernels.trace import program_of


class _TensorFeatures(_ByClosureRules):
    """The builder of `FiniteMap`, whose blocks hold tensors. So the features keep their order."""

    def __init__(self, tensors: BoundTensor) -> None:
        super().__init__(tensors.trace, tensors.sample, None, None)
        self.tensors = tensors

    def per_row(self, expression: sympy.Expr) -> Any:
        return self.tensors.diagonal(program_of(expression))

    def columns(self, view: int) -> Block:
        block, weights = super().columns(view), self.bound.views[view].weights
        rows = self.tensors.views[view]
        block.values = lambda: rows if weights is None else rows * np.sqrt(weights)
        return block

    def factor(self, expression: sympy.Expr) -> Block:
        block = super().factor(expression)
        is_power = expression.is_Pow and forms.rows_needed(expression.base)
        if is_power and (degree := int(self.trace.constant(expression.exp))):
            base, rows = self.build(expression.base), self.tensors.rows
            block.values = lambda: monomials(rows.beside(base.values()), base.width, degree, True)
        return block


def features_of(kernel: Kernel, rows: Tensor, sample: Data) -> Tensor:
    """What the kernel's `FiniteMap` gives, for a tensor of rows like the sample."""
    builder = _TensorFeatures(BoundTensor(kernel, rows, sample))
    return rows.beside(builder.build(builder.trace.expression).values())


def evaluate(primal: FeatureWeights, rows: Tensor, sample: Data) -> Tensor:
    """`primal.evaluate` for a tensor of rows like the sample, with a column for each function."""
    features = features_of(primal.kernel, rows, sample)
    weights = primal.weights.reshape(len(primal.weights), -1)
    rows.graph.reserve(max(weights.shape))
    if primal.tail is None:
        return features @ weights
    return _accurate_product(features, weights, features @ primal.tail.reshape(weights.shape))


def _accurate_product(features: Any, weights: np.ndarray, small: Any) -> Any:
    """features @ weights + small, as if in twice the precision, and so rounded as ours is.

    The products of halves are exact, and so is the sum of their parts above a common last digit
    (Rump, Ogita and Oishi, Accurate floating-point summation, 2008).
    """
    features.graph.reserve(4 * weights.size)
    halves = extended.halves(features[:, :, None]), extended.halves(weights)
    terms = np.hstack([x * w for x in halves[0] for w in halves[1]])
    ceiling = 4 * np.abs(terms).sum(axis=1, keepdims=True)
    leading = (ceiling + terms) - ceiling
    return leading.sum(axis=1) + ((terms - leading).sum(axis=1) + small)
