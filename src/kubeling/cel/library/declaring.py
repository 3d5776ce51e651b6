"""How a function is declared: its signature, its code and its cost.

    declare("string.trim() string", str.strip, cost=scan)

A signature's words are types, and a capital letter stands for any type.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kubeling.cel import types
from kubeling.cel.errors import EvaluationError
from kubeling.cel.types import DYN, OPEN, Type, common
from kubeling.cel.values import TYPES, type_of

UNBOUNDED = 2**64 - 1
LARGEST_RESULT = 16 * 1024 * 1024
OVERLOADS: dict[str, list["Overload"]] = {}

_ALIASES = {
    "duration": types.DURATION.name,
    "timestamp": types.TIMESTAMP.name,
    "optional": "optional_type",
}
_SIGNATURE = re.compile(
    r"(?:(?P<receiver>[\w<>,]+)\.)?(?P<name>[^(]+)\((?P<rest>.*)\) (?P<result>.+)"
)
_NAMESPACES = ("format.", "ip.isCanonical", "optional.", "sets.", "strings.")


@dataclass(frozen=True, slots=True)
class Bound:
    """What the estimate of cost knows about a value before it exists."""

    size: int = UNBOUNDED
    type: Type = DYN
    literal: Any = None
    place: Type | None = None
    """Where in a variable's type it lies."""
    entries: tuple[int, int] | None = None
    """The sizes of the keys and items of a collection that the expression makes itself."""
    item_size: int = UNBOUNDED


@dataclass(frozen=True, slots=True)
class Overload:
    """One signature of a function, with its code and its cost."""

    method: bool
    parameters: tuple[Type, ...]
    result: Type
    run: Callable[..., Any]
    cost: Callable[..., int] | None = None
    """From the sizes of the arguments. Without it, a call costs 1."""
    size: Callable[..., int] | None = None
    """The most that the result can have, from the sizes of the arguments."""
    estimate: Callable[..., tuple[int, int | None]] | None = None
    """The worst cost and size, from each argument's `Bound`, where sizes alone do not tell."""
    vet: Callable[[Any], object] | None = None
    """Tried at compile time on the first argument after the receiver, if that is a literal."""

    def result_for(self, arguments: Sequence[Type]) -> Type | None:
        """The type of the result for arguments of these types, or None if they do not fit."""
        bound: dict[str, Type] = {}
        if len(arguments) != len(self.parameters):
            return None
        fits = all(_bind(*pair, bound) for pair in zip(self.parameters, arguments, strict=True))
        return _filled(self.result, bound) if fits else None

    def accepts(self, values: Sequence[Any]) -> bool:
        """Whether it is the overload to run on these values."""
        return all(
            _is_variable(wanted) or wanted.name in (DYN.name, type_of(value).name)
            for wanted, value in zip(self.parameters, values, strict=True)
        )


def _is_variable(type_: Type) -> bool:
    return type_.name in ("A", "B")


def _bind(wanted: Type, given: Type, bound: dict[str, Type]) -> bool:
    if _is_variable(wanted):
        joint = common(bound.get(wanted.name, OPEN), given)
        bound[wanted.name] = joint or DYN
        return joint is not None
    if given in (DYN, OPEN):
        return all(_bind(parameter, given, bound) for parameter in wanted.parameters)
    if wanted.name != given.name:
        return common(wanted, given) is not None
    return all(
        _bind(*pair, bound) for pair in zip(wanted.parameters, given.parameters, strict=True)
    )


def _filled(type_: Type, bound: dict[str, Type]) -> Type:
    if _is_variable(type_):
        return bound.get(type_.name, OPEN)
    return Type(type_.name, tuple(_filled(parameter, bound) for parameter in type_.parameters))


def _types(tokens: Iterator[str]) -> tuple[Type, ...]:
    found: list[Type] = []
    for token in tokens:
        if token == ">":
            break
        if token == "<":
            found[-1] = Type(found[-1].name, _types(tokens))
        else:
            found.append(Type(_ALIASES.get(token, token)))
    return tuple(found)


def declare(signature: str, run: Callable[..., Any], **facts: Any) -> None:
    """Adds an overload to `OVERLOADS`. The keywords are fields of `Overload`."""
    found = _SIGNATURE.fullmatch(signature)
    assert found, signature
    receiver, name = found["receiver"] or "", found["name"]
    if signature.startswith(_NAMESPACES):
        receiver, name = "", f"{receiver}.{name}"
    words = re.findall(r"\w+|[<>]", f"{receiver} {found['rest']} {found['result']}")
    *parameters, result = _types(iter(words))
    overload = Overload(bool(receiver), tuple(parameters), result, run, **facts)
    OVERLOADS.setdefault(name, []).append(overload)


def opaque(word: str, name: str, class_: type | None = None) -> Type:
    """Declares a type that only functions look into, and the word that signatures have for it."""
    _ALIASES[word] = name
    if class_:
        TYPES[class_] = Type(name)
    return Type(name)


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    """Makes a test such as `isURL` from a parser such as `url`."""

    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def afford(size: int) -> None:
    """Refuses a huge result, for a function whose cost does not grow with what it returns."""
    if size > LARGEST_RESULT:
        raise EvaluationError(f"the result would have more than {LARGEST_RESULT} items")


def scan(size: int, *_: int) -> int:
    """The cost of reading a string once."""
    return math.ceil(size * 0.1)


def scan_twice(size: int, *_: int) -> int:
    return math.ceil(size * 0.2)


def first(size: int, *_: int) -> int:
    """A cost or a size that equals the size of the first argument."""
    return size
