"""Checks on parameters. Each takes a name and a value, and returns the value in a plain form."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

Check = Callable[[str, Any], Any]


def refuse(name: str, value: Any, expected: str, reason: str = "") -> ValueError:
    return ValueError(f"{name} must be {expected}; got {value!r}.{reason and ' '}{reason}")


def number(expected: str, accepts: Callable[[float], bool], reason: str = "") -> Check:
    def check(name: str, value: Any) -> float:
        if not isinstance(value, Real) or isinstance(value, bool) or not accepts(float(value)):
            raise refuse(name, value, expected, reason)
        return float(value)

    return check


def whole(lowest: int, highest: float = math.inf, reason: str = "") -> Check:
    span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
    check = number(f"an integer {span}", lambda v: lowest <= v <= highest and v % 1 == 0, reason)
    return lambda name, value: int(check(name, value))


def one_of(*options: Any) -> Check:
    def check(name: str, value: Any) -> Any:
        if np.ndim(value) or value not in options:
            raise refuse(name, value, "one of " + ", ".join(map(repr, options)))
        return options[options.index(value)]

    return check


def optional(check: Check, *special: str | None) -> Check:
    """Lets through the given strings or None; by default, None alone."""
    special = special or (None,)

    def either(name: str, value: Any) -> Any:
        if (value is None or isinstance(value, str)) and value in special:
            return value
        return check(f"{name}, if not {' or '.join(map(repr, special))},", value)

    return either


def each(check: Check) -> Check:
    """A non-empty sequence of values that pass `check`, returned as an array."""

    def check_all(name: str, values: Any) -> np.ndarray:
        if np.ndim(values) != 1 or not len(values):
            raise refuse(name, values, "a non-empty sequence")
        return np.array([check(f"Each of {name}", value) for value in values])

    return check_all


def one_or_each(check: Check) -> Check:
    return lambda name, value: (each(check) if np.ndim(value) else check)(name, value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise refuse(name, value, "callable")
    return value


finite = number("a finite number", math.isfinite)
positive = number("a finite number above 0", lambda v: 0 < v < math.inf)
nonnegative = number("a finite number of at least 0", lambda v: 0 <= v < math.inf)
fraction = number("a number above 0 and at most 1", lambda v: 0 < v <= 1)
boolean = one_of(True, False)
