"""Parses an expression into a tree of `Node`s.

cel-expr-python does the parsing, but gives its tree out only as protobuf, which this module reads.
Macros such as `all` and `filter` stay whole loops here, where CEL expands them into comprehensions.

Upstream: the package `parser`, in the library cel-go.
"""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional  # type: ignore[import-untyped]

from kubeling.cel.errors import CompileError
from kubeling.cel.library.declaring import Overload
from kubeling.cel.types import DYN, Type
from kubeling.cel.values import UInt
from kubeling.machinery.encoding.protobuf import packed_integers, records

_MACROS = {
    # name and number of arguments: the form of the node, and the number of variables
    ("all", 2): ("all", 1),
    ("all", 3): ("all", 2),
    ("exists", 2): ("exists", 1),
    ("exists", 3): ("exists", 2),
    ("exists_one", 2): ("one", 1),
    ("exists_one", 3): ("one", 2),
    ("existsOne", 3): ("one", 2),
    ("filter", 2): ("collect", 1),
    ("map", 2): ("collect", 1),
    ("map", 3): ("collect", 1),
    ("transformList", 3): ("collect", 2),
    ("transformList", 4): ("collect", 2),
    ("transformMap", 3): ("remap", 2),
    ("transformMap", 4): ("remap", 2),
    ("transformMapEntry", 3): ("gather", 2),
    ("transformMapEntry", 4): ("gather", 2),
}
_LONGEST_REPARSED = 2000
_STATUS = re.compile(r"\A[A-Z_]+: | \[[A-Z_]+\]\Z")


@dataclass(slots=True)
class Node:
    form: str
    """`literal`, `name`, `select`, `has`, `call`, `list`, `map`, `let`, or a loop of `_MACROS`."""
    offset: int
    name: str = ""
    parts: list["Node"] = field(default_factory=list)
    """A method's receiver comes first, and a map has keys and values in turn. A loop has its range,
    perhaps a filter, and its body."""
    value: Any = None
    method: bool = False
    variables: tuple[str, ...] = ()
    optional: frozenset[int] = frozenset()
    """The items or entries that are left out when they hold nothing."""
    type: Type = DYN
    overloads: list[Overload] = field(default_factory=list)
    """The checker sets this and the type."""


@cache
def _parser(fast: bool) -> cel.Env:
    """Leaves macros as calls: a loop that is still whole is simpler to check and faster to run."""
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml("stdlib: {disable_macros: true}"),
        extensions=[ext_optional.ExtOptional()],
        options=cel.Options(enable_pratt_parser=fast),
    )


def _packed_tree(source: str) -> bytes:
    """The slow parser has Kubernetes' grammar, so it words a syntax error as Kubernetes does."""
    complaint = ""
    for fast in (True, False) if len(source) <= _LONGEST_REPARSED else (True,):
        try:
            return bytes(_parser(fast).compile(source, disable_check=True).serialize())
        except RuntimeError as error:
            complaint = _STATUS.sub("", str(error))
    raise CompileError(complaint)


def parse(source: str, *, bindings: bool) -> Node:
    """Raises CompileError. `bindings` allows the macro `cel.bind`."""
    packed = _packed_tree(source)
    parsed = dict(records(dict(records(packed))[2]))
    offsets = [dict(records(entry)) for entry in _message(parsed[3])[4]]
    reader = _Reader(source, {entry[1]: entry.get(2, 0) for entry in offsets}, bindings)
    return reader.node(parsed[2])


def _message(data: bytes) -> defaultdict[int, list[Any]]:
    fields = defaultdict(list)
    for number, value in records(data):
        fields[number].append(value)
    return fields


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode()


class _Reader:
    """Reads the parser's tree. The numbers are those of the fields in CEL's `syntax.proto`."""

    def __init__(self, source: str, offsets: dict[int, int], bindings: bool) -> None:
        self._source, self._offsets, self._bindings = source, offsets, bindings

    def node(self, data: bytes) -> Node:
        expression = dict(records(data))
        offset = self._offsets.get(expression.pop(2, 0), 0)
        number, content = expression.popitem()
        body = _message(content)
        match number:
            case 3:
                return Node("literal", offset, value=_constant(*dict(records(content)).popitem()))
            case 4:
                return Node("name", offset, _text(body[1]).removeprefix("."))
            case 5 if self._source[offset + 1 : offset + 2] == "`":
                raise self._refusal(offset + 1, "unsupported syntax: '`'")
            case 5:
                return Node("select", offset, _text(body[2]), self._nodes(body[1]))
            case 6:
                parts = self._nodes(body[1] + body[3])
                call = Node("call", offset, _text(body[2]), parts, method=bool(body[1]))
                return self._macro(call)
            case 7:
                optional = frozenset(packed_integers(b"".join(body[2])))
                return Node("list", offset, parts=self._nodes(body[1]), optional=optional)
            case 8:
                return self._map(offset, _text(body[1]), [_message(entry) for entry in body[2]])
        # The only comprehension left is the binding that `optMap` and `optFlatMap` expand to.
        parts = self._nodes(body[4] + body[7])
        return Node("let", offset, parts=parts, variables=(_text(body[3]),))

    def _nodes(self, messages: list[bytes]) -> list[Node]:
        return [self.node(message) for message in messages]

    def _refusal(self, offset: int, complaint: str) -> CompileError:
        return CompileError.at(self._source, [(offset, complaint)])

    def _map(self, offset: int, type_name: str, entries: list[defaultdict[int, list[Any]]]) -> Node:
        if type_name:
            raise self._refusal(offset, f"undeclared reference to '{type_name}' (in container '')")
        parts = self._nodes([part for entry in entries for part in entry[3] + entry[4]])
        optional = frozenset(index for index, entry in enumerate(entries) if any(entry[5]))
        return Node("map", offset, parts=parts, optional=optional)

    def _macro(self, call: Node) -> Node:
        parts = call.parts
        if call.name == "has" and not call.method and len(parts) == 1:
            if parts[0].form != "select":
                raise self._refusal(parts[0].offset, "invalid argument to has() macro")
            return Node("has", call.offset, parts[0].name, parts[0].parts)
        if self._bindings and call.method and call.name == "bind" and len(parts) == 4:
            receiver, variable, *rest = parts
            if (receiver.form, receiver.name, variable.form) == ("name", "cel", "name"):
                return Node("let", call.offset, parts=rest, variables=(variable.name,))
        if not call.method or (call.name, len(parts) - 1) not in _MACROS:
            return call
        form, count = _MACROS[call.name, len(parts) - 1]
        variables, rest = parts[1 : count + 1], parts[count + 1 :]
        for variable in variables:
            if variable.form != "name":
                raise self._refusal(variable.offset, "argument must be a simple name")
        names = tuple(variable.name for variable in variables)
        if len(set(names)) < count:
            raise self._refusal(variables[1].offset, f"duplicate variable name: {names[1]}")
        if call.name == "filter":
            rest.append(variables[0])
        return Node(form, call.offset, parts=[parts[0], *rest], variables=names)


def _constant(number: int, raw: Any) -> Any:
    match number:
        case 1:
            return None
        case 2:
            return bool(raw)
        case 4:
            return UInt(raw % 2**64)
        case 5:
            return struct.unpack("<d", raw)[0]
        case 6:
            return raw.decode(errors="replace")
    return raw
