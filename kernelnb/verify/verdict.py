"""The answer to a question about a kernel."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kernelnb.verify.counterexample import Counterexample
from kernelnb.verify.problem import Problem
from kernelnb.verify.proof import Proof


@dataclass(frozen=True, repr=False)
class Verdict:
    """`status` is "valid", with a `proof`; "invalid", with a `counterexample`; or "unknown", with
    a `reason`. Only a valid verdict is truthy. `dim` is None for every dimension."""

    status: str
    kernel: str
    dim: int | None
    domain: str
    assumptions: tuple[str, ...] = ()
    proof: Proof | None = None
    counterexample: Counterexample | None = None
    reason: str | None = None
    problem: Problem | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return self.status == "valid"

    def check(self) -> bool:
        """Check the certificate again, without the search. An unknown verdict has none."""
        if self.problem is None:
            return False
        if (self.dim, self.domain) != (self.problem.dim, self.problem.domain):
            return False
        if self.status == "valid":
            return self.proof is not None and self.proof.proves(self.problem)
        witness = self.counterexample if self.status == "invalid" else None
        return witness is not None and witness.refutes(self.problem)

    def _scope(self) -> str:
        dim = len(self.counterexample.points[0]) if self.counterexample else self.dim
        where = f"dimension {dim}" if dim else "every dimension"
        return f"on the {self.domain} domain in {where}"

    def __repr__(self) -> str:
        lines = [f"{self.status}: {self.kernel}, {self._scope()}"]
        if self.assumptions:
            lines.append(f"assuming {'; '.join(self.assumptions)}")
        return "\n".join([*lines, str(self.proof or self.counterexample or self.reason)])

    def latex(self) -> str:
        """The status and the certificate, for a display-math environment."""
        certificate = self.proof or self.counterexample
        body = rf" \\ {certificate.latex()}" if certificate else ""
        return rf"\begin{{gathered}}\text{{{self.status} {self._scope()}}}{body}\end{{gathered}}"

    def _repr_latex_(self) -> str | None:
        return None if self.reason else f"$${self.latex()}$$"

    def as_dict(self) -> dict[str, Any]:
        """Plain data for JSON. Rationals are strings such as "1/2"."""
        return {
            "status": self.status,
            "kernel": self.kernel,
            "dim": self.dim,
            "domain": self.domain,
            "assumptions": list(self.assumptions),
            "proof": self.proof.root.as_dict() if self.proof else None,
            "counterexample": self.counterexample.as_dict() if self.counterexample else None,
            "reason": self.reason,
        }
