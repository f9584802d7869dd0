"""What each position of a sequence adds to a model's decision, and what changing it would do."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kernelnb import checks
from kernelnb.aliases import Rows
from kernelnb.data.forms import Data, as_items
from kernelnb.data.sequences import encode_sequences, letters_of
from kernelnb.estimators.nystroem import Nystroem
from kernelnb.estimators.pca import KernelPCA
from kernelnb.kernels import views
from kernelnb.kernels.rkhs import RKHSFunction
from kernelnb.kernels.word_terms import Expansion, Term, word_terms


def open_model(model: Any, rows: Rows) -> tuple[list[RKHSFunction], Data]:
    """A model's functions, and the rows as they reach those."""
    if isinstance(model, RKHSFunction):
        return [model], model.kernel._read_like(rows, model.names, "sequences")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return open_model(model.best_estimator_, rows)
    if isinstance(model, Pipeline):
        return _open_steps([step for _, step in model.steps], rows)
    if (functions := getattr(model, "functions_", None)) is None:
        raise TypeError(
            "explain needs an RKHSFunction, a fitted model that lists its own in functions_, or a "
            f"pipeline or refitted search that ends in one; got {model!r}."
        )
    return functions, model._read(rows)


def _open_steps(steps: list[Any], rows: Rows) -> tuple[list[RKHSFunction], Data]:
    """A linear model on features that are functions is a sum of them, and an intercept."""
    *earlier, last = (step for step in steps if step not in (None, "passthrough"))
    if earlier and isinstance(earlier[-1], Nystroem | KernelPCA) and hasattr(last, "coef_"):
        features, data = _open_steps(earlier, rows)
        weights = last.coef_.toarray() if sparse.issparse(last.coef_) else np.atleast_2d(last.coef_)
        combined = np.column_stack([each.coefficients for each in features]) @ weights.T
        kernel, points = features[0].kernel, features[0].points  # which all features share
        return [RKHSFunction(kernel, points, own) for own in combined.T], data
    for step in earlier:
        rows = step.transform(rows)
    return open_model(last, rows)


class Explainer:
    """Functions, and the sequences that they see, read once."""

    def __init__(self, functions: list[RKHSFunction], data: Data) -> None:
        # Each process of a Gaussian process classifier has a kernel of its own.
        runs = [list(run) for _, run in itertools.groupby(functions, lambda f: f.kernel)]
        found = [list(word_terms(run[0].kernel)) for run in runs]
        leaves = [[leaf for term in terms for leaf in term.leaves] for terms in found]
        columns = {views.view_key(leaf.view): leaf.view for own in leaves for leaf in own}
        if len(columns) != 1:
            raise ValueError(
                f"explain needs a kernel on one column of sequences; got {functions[0].kernel!r}."
            )
        (self._column,) = columns.values()
        self.items, self._is_single = self._items_of(data), len(functions) == 1
        self._groups = [
            (terms, list(map(self._expansion, run))) for terms, run in zip(found, runs, strict=True)
        ]
        self.terms = leaves[0]

    def _items_of(self, data: Data) -> np.ndarray:
        return as_items(views.evaluate(self._column, data, {}), "sequences")

    def _expansion(self, function: RKHSFunction) -> Expansion:
        if not len(function.coefficients):  # it is 0, as is any point with the coefficient 0
            return Expansion(self.items[:1], np.zeros(1))
        return Expansion(self._items_of(function._anchors.points), function.coefficients)

    def letters(self) -> list[Any]:
        """The kernel's alphabet or, if it has none, the symbols of the model's own sequences."""
        for term in self.terms:
            if term.alphabet:
                return list(letters_of(term.alphabet))
        points = [each.points for _, expansions in self._groups for each in expansions]
        symbols = encode_sequences(np.concatenate(points)).symbols
        return sorted(symbols, key=lambda symbol: (type(symbol).__name__, symbol))

    def contributions(self) -> list[np.ndarray]:
        return self._by_row(lambda term, of: term.contributions(of, self.items))

    def changes(self, letters: Sequence[Any] | None = None) -> list[np.ndarray]:
        symbols = self.letters() if letters is None else self._checked(letters)
        return self._by_row(lambda term, of: term.variants(of, self.items, symbols).changes)

    def _checked(self, letters: Sequence[Any]) -> list[Any]:
        symbols = list(letters) if np.iterable(letters) else []
        are_single = all(isinstance(each, str) and len(each) == 1 for each in symbols)
        if not symbols or (isinstance(self.items[0], str) and not are_single):
            raise checks.refuse("letters", letters, 'one or more single symbols, such as "ACGT"')
        for term in self.terms:
            try:
                term.encode([letters if isinstance(letters, bytes) else symbols])
            except (TypeError, ValueError) as error:
                raise checks.refuse("letters", letters, "symbols that the kernel reads") from error
        return symbols

    def _by_row(self, of_term: Callable[[Term, list[Expansion]], np.ndarray]) -> list[np.ndarray]:
        sums = [
            np.sum([of_term(term, expansions) for term in terms], axis=0)
            for terms, expansions in self._groups
        ]
        total, ends = np.concatenate(sums, axis=-1), np.cumsum([len(item) for item in self.items])
        return np.split(total[..., 0] if self._is_single else total, ends[:-1])


def explain(
    model: Any, sequences: Rows, *, mutations: bool = False, letters: Sequence[Any] | None = None
) -> list[np.ndarray]:
    """What each position of a sequence adds to a model's decision.

    The contributions of a sequence sum to its decision value, less the intercept. A pair of its
    word and a word of the model gives equal parts to the positions at which the two agree.

    Parameters
    ----------
    model : fitted estimator, pipeline or search, or RKHSFunction
        Its kernel is `WeightedDegree`, `GappedKmer`, `Mismatch` or `Spectrum`, or any sums,
        multiples and `normalized()` of them on one column. What is explained is its `functions_`:
        for an SVM with more than two classes, the decision between each pair. An added `Constant`,
        or kernel on numeric columns, counts as part of the intercept, and `White` adds nothing.
    sequences : list, array or data frame
        Rows in the form that the model predicts from. If a pipeline changes them, positions are
        those of the sequences that reach the kernel.
    mutations : bool, default=False
        Whether to give instead the change in the decision from every single substitution.
    letters : sequence or None, default=None
        The symbols to substitute. None is the kernel's alphabet, such as "ACGT"; for `Spectrum`
        without `reverse_complement`, it is the sorted symbols of the sequences that the model kept.

    Returns
    -------
    list of ndarray
        For each sequence, an array of shape (length,), or with `mutations` (length, n_letters). If
        the model has several functions, a last axis runs over them.

    Examples
    --------
    >>> import kernelnb as kn
    >>> f = kn.RKHSFunction(kn.WeightedDegree(1, normalize=False), ["ACG"], [2])
    >>> kn.explain(f, ["ATG"])
    [array([2., 0., 2.])]
    >>> kn.explain(f, ["ATG"], mutations=True)[0][1]
    array([0., 2., 0., 0.])
    """
    if not checks.boolean("mutations", mutations) and letters is not None:
        raise ValueError("letters has no effect without mutations=True.")
    explainer = Explainer(*open_model(model, sequences))
    return explainer.changes(letters) if mutations else explainer.contributions()
