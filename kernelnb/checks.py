"""Checks on parameters. Each takes a name and a value, and returns the value in a plain form.

A check raises `ValueError` if the value is bad. The functions here make checks, and these are
ready to use: `finite`, `positive`, `nonnegative`, `fraction` (above 0 and at most 1), `boolean` and
`function`.

Examples
--------
>>> from kernelnb import checks
>>> checks.positive("width", 2)
2.0
>>> checks.positive("width", 0)
Traceback (most recent call last):
ValueError: width must be a finite number above 0; got 0.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

Check = Callable[[str, Any], Any]


def refuse(name: str, value: Any, expected: str, reason: str = "") -> ValueError:
    """The error for a check of your own to raise.

    Parameters
    ----------
    name : str
        What the message calls the parameter.
    value : object
        What was given.
    expected : str
        What the value must be, as in "an even number".
    reason : str, optional
        A sentence to end the message with.

    Returns
    -------
    ValueError
        The error.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.refuse("size", 3, "even")
    ValueError('size must be even; got 3.')
    """
    return ValueError(f"{name} must be {expected}; got {value!r}.{reason and ' '}{reason}")


def number(expected: str, accepts: Callable[[float], bool], reason: str = "") -> Check:
    """A check for a real number, which it returns as a float.

    Parameters
    ----------
    expected : str
        What the value must be, as in "an even number".
    accepts : callable
        Whether a float is allowed.
    reason : str, optional
        A sentence to end the message with.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.number("from 0 to 2", lambda v: 0 <= v <= 2)("exponent", 1)
    1.0
    """

    def check(name: str, value: Any) -> float:
        if not isinstance(value, Real) or isinstance(value, bool) or not accepts(float(value)):
            raise refuse(name, value, expected, reason)
        return float(value)

    return check


def whole(lowest: int, highest: float = math.inf, reason: str = "") -> Check:
    """A check for a whole number, which it returns as an int.

    Parameters
    ----------
    lowest : int
        The least value allowed.
    highest : float, default=inf
        The greatest value allowed.
    reason : str, optional
        A sentence to end the message with.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.whole(1)("degree", 3.0)
    3
    """
    span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
    check = number(f"an integer {span}", lambda v: lowest <= v <= highest and v % 1 == 0, reason)
    return lambda name, value: int(check(name, value))


def one_of(*options: Any) -> Check:
    """A check for one of a few values.

    Parameters
    ----------
    *options : object
        The values allowed.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.one_of("l1", "l2")("norm", "l1")
    'l1'
    """

    def check(name: str, value: Any) -> Any:
        if np.ndim(value) or value not in options:
            raise refuse(name, value, "one of " + ", ".join(map(repr, options)))
        return options[options.index(value)]

    return check


def optional(check: Check, *special: str | None) -> Check:
    """A check that also lets through None, or some strings.

    Parameters
    ----------
    check : callable
        The check on one value.
    *special : str or None
        The other values allowed; by default, None alone.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.optional(checks.positive, "auto")("width", "auto")
    'auto'
    """
    special = special or (None,)

    def either(name: str, value: Any) -> Any:
        if (value is None or isinstance(value, str)) and value in special:
            return value
        return check(f"{name}, if not {' or '.join(map(repr, special))},", value)

    return either


def each(check: Check) -> Check:
    """A check for a non-empty sequence, which it returns as an array.

    Parameters
    ----------
    check : callable
        The check on one value.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.each(checks.positive)("widths", [1, 2])
    array([1., 2.])
    """

    def check_all(name: str, values: Any) -> np.ndarray:
        if np.ndim(values) != 1 or not len(values):
            raise refuse(name, values, "a non-empty sequence")
        return np.array([check(f"Each of {name}", value) for value in values])

    return check_all


def one_or_each(check: Check) -> Check:
    """A check for one value, or for a sequence as in `each`.

    Parameters
    ----------
    check : callable
        The check on one value.

    Returns
    -------
    callable
        The check.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.one_or_each(checks.positive)("width", 2)
    2.0
    """
    return lambda name, value: (each(check) if np.ndim(value) else check)(name, value)


def function(name: str, value: Any) -> Any:
    """The check for a callable.

    Parameters
    ----------
    name : str
        What the message calls the parameter.
    value : object
        What was given.

    Returns
    -------
    callable
        The value.

    Examples
    --------
    >>> from kernelnb import checks
    >>> checks.function("f", abs)
    <built-in function abs>
    """
    if not callable(value):
        raise refuse(name, value, "callable")
    return value


finite = number("a finite number", math.isfinite)
positive = number("a finite number above 0", lambda v: 0 < v < math.inf)
nonnegative = number("a finite number of at least 0", lambda v: 0 <= v < math.inf)
fraction = number("a number above 0 and at most 1", lambda v: 0 < v <= 1)
boolean = one_of(True, False)
