"""What an object keeps in a file or a pickle, and how an older format becomes today's.

Pickles name `kernelnb.state.restore`, so it must never move. They name no other part of the
package, which leaves every class free to.
"""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

from kernelnb.exceptions import ModelFileError
from kernelnb.state import names
from kernelnb.state.fields import Field

FORMAT_VERSION = 4
# Carries the version to `__setstate__`: from `restore`, since a subclass may write a state of its
# own, and in the state, since skops calls no `restore`. The first release wrote none.
_VERSION = "_format_version"
_PICKLE_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def require_readable(version: int, subject: str) -> None:
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{subject} has the newer format version {version}, and this kernelnb reads up to "
            f"{FORMAT_VERSION}. Upgrade kernelnb."
        )


def restore(kind: str | type, version: int, *later: Any) -> Any:
    """An empty object for pickle to fill. A user's class comes as itself, and ours by name.

    `later` lets a newer format add arguments and still get the error about its version.
    """
    require_readable(version, "This pickle")
    found: Any = names.own_class(kind) if isinstance(kind, str) else kind
    if found is None:
        raise ModelFileError(f"This pickle names the unknown class {kind!r}. Upgrade kernelnb.")
    result = found.__new__(found)
    vars(result)[_VERSION] = version
    return result


class Stateful:
    """`_saved_state` declares, by key, what a class keeps beside its constructor's parameters.

    It adds to what the bases declare. `_unsaved_caches` names attributes that are rebuilt on
    demand, and are never written or copied. Any other attribute is a user's: pickles keep it, and
    files do not.
    """

    _saved_state: ClassVar[dict[str, Field]] = {}
    _unsaved_caches: ClassVar[tuple[str, ...]] = ()
    # Gathered from the class and its bases.
    _all_fields: ClassVar[dict[str, Field]] = {}
    _attribute_by_key: ClassVar[dict[str, str]] = {}
    _all_caches: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        bases = [vars(base) for base in cls.__mro__[::-1] if issubclass(base, Stateful)]
        cls._all_fields = {k: f for base in bases for k, f in base.get("_saved_state", {}).items()}
        cls._attribute_by_key = {
            key: field.attribute or key for key, field in cls._all_fields.items()
        }
        cls._all_caches = frozenset({_VERSION}).union(
            *(base.get("_unsaved_caches", ()) for base in bases)
        )
        has_hooks = any(getattr(cls, name) is not getattr(Stateful, name) for name in _PICKLE_HOOKS)
        if has_hooks or any(base.get("__slots__") for base in map(vars, cls.__mro__)):
            # Without the shortcuts, `copy` goes through the subclass's own hooks.
            for name in ("__copy__", "__deepcopy__"):
                if getattr(cls, name) is getattr(Stateful, name):
                    setattr(cls, name, None)

    @classmethod
    def _migrate(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Today's state, from one in the format `version`. Its parts are migrated already."""
        return state

    def _adopt_state(self, state: dict[str, Any]) -> None:
        vars(self).update(
            {self._attribute_by_key.get(key, key): item for key, item in state.items()}
        )

    def _without_caches(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._all_caches}

    def __reduce__(self) -> tuple[Any, ...]:
        kind = names.own_name(type(self)) or type(self)
        return restore, (kind, FORMAT_VERSION), self.__getstate__()

    def __getstate__(self) -> Any:
        keys = {attribute: key for key, attribute in self._attribute_by_key.items()}
        state = {keys.get(name, name): item for name, item in self._without_caches().items()}
        state[_VERSION] = FORMAT_VERSION
        usual = object.__getstate__(self)
        return (state, usual[1]) if isinstance(usual, tuple) else state  # the pair has slots

    def __setstate__(self, state: Any) -> None:
        state, slots = state if isinstance(state, tuple) else (state, {})
        state = dict(state or {})
        version = state.pop(_VERSION, vars(self).pop(_VERSION, 1))
        require_readable(version, "This object")
        self._adopt_state(self._migrate(state, version))
        for name, item in slots.items():
            setattr(self, name, item)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self._without_caches())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update({n: copy.deepcopy(v, memo) for n, v in self._without_caches().items()})
        return twin
