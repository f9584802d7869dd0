"""`prove`: sharing a time budget between the prover and the refuter."""

from __future__ import annotations

import functools
import time

from kernelnb import checks
from kernelnb.kernels.base import Kernel
from kernelnb.verify.budget import Interrupted, call
from kernelnb.verify.counterexample import Counterexample
from kernelnb.verify.proof import Proof
from kernelnb.verify.prover import search
from kernelnb.verify.reading import Opaque, read, subject
from kernelnb.verify.refuter import refute
from kernelnb.verify.verdict import Verdict

# A search, its depth, and the shares of the remaining time after which it is asked to stop, and
# made to. The first stage includes the worker's start.
_STAGES = (
    (refute, False, 0.1, 0.8),
    (search, 3, 0.35, 0.5),
    (refute, True, 0.6, 0.8),
    (search, 8, 0.9, 1.0),
)


def prove(
    kernel_or_text: Kernel | str,
    dim: int | None = None,
    domain: str | None = None,
    *,
    budget: float = 10.0,
) -> Verdict:
    """Prove a kernel positive semidefinite, or find points at which it is not.

    `dim=None` asks about every dimension that the kernel accepts. `domain` is "real" or
    "nonnegative"; by default it is the kernel's own, which is "real" for text. After `budget`
    seconds the verdict is unknown.
    """
    deadline = time.monotonic() + checks.positive("budget", budget)
    kernel, domain = subject(kernel_or_text, domain, "prove")
    dim = None if dim is None else checks.whole(1)("dim", dim)
    name = kernel_or_text if isinstance(kernel_or_text, str) else repr(kernel)
    try:
        problem = read(kernel, dim, domain)
    except Opaque as part:
        return Verdict("unknown", name, dim, domain, reason=f"there is no formula for {part}")
    verdict = functools.partial(
        Verdict,
        kernel=name,
        dim=dim,
        domain=domain,
        assumptions=problem.assumptions,
        problem=problem,
    )
    obstacle, interruptions = "no proof was found", []
    for stage, depth, soft, hard in _STAGES:
        left = deadline - time.monotonic()
        try:
            found = call(hard * left, stage, problem, soft * left, depth)
        except Interrupted as interruption:
            interruptions.append(str(interruption))
            continue
        if isinstance(found, Proof):
            return verdict("valid", proof=found)
        if isinstance(found, Counterexample):
            return verdict("invalid", counterexample=found)
        obstacle = found or obstacle
    reasons = [f"{obstacle}, and no counterexample was found", *dict.fromkeys(interruptions)]
    return verdict("unknown", reason="; ".join(reasons))
