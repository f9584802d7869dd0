"""Which method finds the leading eigenpairs of a centred kernel matrix."""

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.progress import Report
from kernelnb.solvers.eigen import davidson, full, tuning


def eigenpairs(
    gram: Gram,
    count: int,
    random: np.random.Generator,
    report: Report,
    *,
    is_dense: bool,
    tol: float,
    max_iter: int | None,
) -> full.Eigenpairs:
    """`is_dense` insists on the whole spectrum. `tol=0` and `max_iter=None` are the defaults."""
    size = gram.shape[0]
    if is_dense or not davidson.iteration_pays(size, count):
        return full.dense_eigenpairs(gram, count)
    is_small = size <= tuning.MOST_ROWS_FOR_LANCZOS and not (max_iter or gram.is_costly)
    if is_small and (pairs := full.lanczos_eigenpairs(gram, count, random)):
        return pairs
    accuracy, passes = tol or full.ACCURACY, max_iter or tuning.DEFAULT_PASSES
    return davidson.leading_eigenpairs(gram, count, random, accuracy, passes, report)
