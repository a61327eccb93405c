"""Frozen dataclasses that cost little to define, since a script defines a hundred as it starts.

`dataclass(frozen=True)` compiles six methods for each class, which takes about a millisecond. A
class here compiles only `__init__`, and only when it is first made.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

_Class = TypeVar("_Class", bound=type)


@overload
def frozen(cls: _Class, /) -> _Class: ...


@overload
def frozen(*, eq: bool, repr: bool = True) -> Callable[[_Class], _Class]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: Any = None, /, *, eq: bool = True, repr: bool = True) -> Any:
    """Decorate a class as `dataclass(frozen=True)` does. Its fields' options are the same."""
    if cls is None:
        return lambda cls: frozen(cls, eq=eq, repr=repr)  # type: ignore[call-overload]
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made from its signature
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, match_args=False)

    def first_init(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        cls.__init__ = _initialiser(cls)
        cls.__init__(self, *arguments, **keywords)

    cls.__init__, cls.__setattr__, cls.__delattr__ = first_init, _refuse, _refuse
    if repr:
        cls.__repr__ = _spelt
    if eq:
        names = (each.name for each in dataclasses.fields(cls) if each.compare)
        key = operator.attrgetter("__class__", *names)
        cls.__eq__ = lambda a, b: key(a) == key(b) if a.__class__ is b.__class__ else NotImplemented
        cls.__hash__ = lambda self: hash(key(self))
    return cls


def _initialiser(cls: type) -> Any:
    fields = sorted((f for f in dataclasses.fields(cls) if f.init), key=lambda f: f.kw_only is True)
    scope: dict[str, Any] = {"unset": dataclasses.MISSING}
    parameters, body = list[str](), ["fields = self.__dict__"]
    for field in fields:
        name, is_made = field.name, field.default_factory is not dataclasses.MISSING
        scope |= {f"default_{name}": field.default, f"make_{name}": field.default_factory}
        parameters += ["*"] * (field.kw_only is True and "*" not in parameters)
        has_default = is_made or field.default is not dataclasses.MISSING
        parameters.append(name + f"=default_{name}" * has_default)
        body.append(
            f"fields[{name!r}] = {name}" + f" if {name} is not unset else make_{name}()" * is_made
        )
    body += ["self.__post_init__()"] * hasattr(cls, "__post_init__")
    exec(f"def __init__(self, {', '.join(parameters)}): {'; '.join(body)}", scope)
    return scope["__init__"]


def _refuse(self: object, name: str, *value: object) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"{type(self).__name__}.{name} cannot change")


def _spelt(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
