"""The errors and warnings that are particular to kernelnb."""


class KernelOverflowError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "A kernel value is infinite or undefined on this data: it overflows, or a formula "
            "leaves its domain. Scale the data, lower the degree or gamma, or use .normalized()."
        )


class FormulaError(ValueError):
    """The text is outside the grammar. The message points at the token."""


class ModelFileError(ValueError):
    """The file is not one that this version of kernelnb can open."""


class IndefiniteKernelError(ValueError):
    """Landmarks cannot stand for a kernel that is not positive semidefinite."""


class InvalidKernelWarning(UserWarning):
    """A fit met negative curvature, so its formula or matrix is not a valid kernel."""
