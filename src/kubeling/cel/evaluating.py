"""Turns a checked tree into closures, which count their cost as they run.

Each node becomes a function of a `Frame`, once, so a run does not look at the tree again.

CEL's `&&` and `||` are not Python's. `error || true` is true, as is `true || error`: an operand
that decides the result hides the failure of the other, in either order. `all` and `exists` do the
same.

Upstream: the package `interpreter`, in the library cel-go.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from kubeling.cel.errors import EvaluationError, no_such_overload
from kubeling.cel.estimating import LIST_COST, LOOP_COSTS, MAP_COST
from kubeling.cel.library.declaring import Overload
from kubeling.cel.syntax import Node
from kubeling.cel.values import Optional, TypedObject, lookup, select, size_of, type_of


class Overspent(Exception):
    """The cost limit is reached. This is no EvaluationError, which `||` and `&&` may hide."""


class Frame:
    """The state of one run: its variables, and how much cost it has left."""

    __slots__ = ("left", "variables")

    def __init__(self, variables: dict[str, Any], allowance: int) -> None:
        self.variables, self.left = variables, allowance

    def spend(self, cost: int) -> None:
        self.left -= cost
        if self.left < 0:
            raise Overspent


Step = Callable[[Frame], Any]


def build(node: Node) -> Step:
    """The function that evaluates a node."""
    parts = [build(part) for part in node.parts]
    name, value = node.name, node.value
    match node.form:
        case "literal":
            return lambda _: value
        case "name":
            return _variable(name)
        case "select":
            return _field(parts[0], name)
        case "has":
            return lambda frame: lookup(parts[0](frame), name).present
        case "list" | "map":
            return _collection(node, parts)
        case "let":
            return lambda frame: _let(frame, node.variables[0], *parts)
        case "call" if name in ("_&&_", "_||_"):
            return lambda frame: _decide(name == "_||_", parts, frame)
        case "call" if name == "_?_:_":
            return lambda frame: parts[1 if _truth(parts[0](frame)) else 2](frame)
        case "call" if name in ("or", "orValue"):
            return lambda frame: _fall_back(name, parts[0](frame), parts[1], frame)
        case "call":
            return _call(node, parts)
    return _loop(node, parts)


def _variable(name: str) -> Step:
    def read(frame: Frame) -> Any:
        frame.left -= 1
        try:
            return frame.variables[name]
        except KeyError:
            raise EvaluationError(f"no such attribute(s): {name}") from None

    return read


def _field(owner: Step, name: str) -> Step:
    def read(frame: Frame) -> Any:
        frame.left -= 1
        value = owner(frame)
        if type(value) is dict or type(value) is TypedObject:
            try:
                return value[name]
            except KeyError:
                pass
        return select(value, name)

    return read


def _truth(value: Any) -> bool:
    if type(value) is not bool:
        raise no_such_overload()
    return value


def _decide(decisive: bool, operands: Iterable[Step], frame: Frame) -> bool:
    """One decisive operand settles the matter, even if another fails."""
    failure = None
    for operand in operands:
        try:
            if _truth(operand(frame)) is decisive:
                return decisive
        except EvaluationError as error:
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def _optional(value: Any) -> Optional:
    if not isinstance(value, Optional):
        raise no_such_overload()
    return value


def _fall_back(name: str, first: Any, second: Step, frame: Frame) -> Any:
    if not isinstance(first, Optional):
        return first
    if not first.present:
        return second(frame)
    return first if name == "or" else first.value


def _let(frame: Frame, name: str, value: Step, body: Step) -> Any:
    outer = frame.variables
    frame.variables = {**outer, name: value(frame)}
    try:
        return body(frame)
    finally:
        frame.variables = outer


def _collection(node: Node, parts: list[Step]) -> Step:
    def held(values: list[Any]) -> Iterator[tuple[int, Any]]:
        for index, value in enumerate(values):
            if index not in node.optional:
                yield index, value
            elif _optional(value).present:
                yield index, value.value

    def make(frame: Frame) -> Any:
        frame.spend(LIST_COST if node.form == "list" else MAP_COST)
        values = [part(frame) for part in parts]
        if node.form == "list":
            return [value for _, value in held(values)]
        return {_key(values[2 * index]): value for index, value in held(values[1::2])}

    if node.optional or any(part.form != "literal" for part in node.parts):
        return make
    constant = make(Frame({}, MAP_COST))
    return lambda _: constant


def _key(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise EvaluationError(f"unsupported key type: {type_of(value)}")
    return value


def _call(node: Node, parts: list[Step]) -> Step:
    chosen: dict[tuple[type, ...], Overload] = {}

    def choose(arguments: list[Any]) -> Overload:
        for overload in node.overloads:
            # Indexing judges its own operands: any whole number serves for a list.
            if node.name.startswith("_[") or overload.accepts(arguments):
                return overload
        if not node.name[0].isalpha():
            raise no_such_overload()
        given = ", ".join(str(type_of(argument)) for argument in arguments)
        raise EvaluationError(f"no such overload: {node.name}({given})")

    def call(frame: Frame) -> Any:
        arguments = [part(frame) for part in parts]
        classes = tuple(map(type, arguments))
        overload = chosen.get(classes) or chosen.setdefault(classes, choose(arguments))
        frame.spend(overload.cost(*map(size_of, arguments)) if overload.cost else 1)
        try:
            return overload.run(*arguments)
        except (ValueError, OverflowError) as error:
            raise EvaluationError(str(error)) from None

    return call


def _loop(node: Node, parts: list[Step]) -> Step:
    source, *filters, body = parts
    once, each = LOOP_COSTS[node.form]

    def rounds(frame: Frame, range_: Any) -> Iterator[Any]:
        """Binds the variables to each item that passes the filter, and yields its key."""
        is_list = isinstance(range_, list)
        for key, item in enumerate(range_) if is_list else range_.items():
            frame.spend(each)
            if len(node.variables) == 2:
                frame.variables.update(zip(node.variables, (key, item), strict=True))
            else:
                frame.variables[node.variables[0]] = item if is_list else key
            if not filters or _truth(filters[0](frame)):
                yield key

    def run(frame: Frame) -> Any:
        frame.spend(once)
        range_, outer = source(frame), frame.variables
        if not isinstance(range_, list | Mapping):
            raise EvaluationError(f"got '{type_of(range_)}', expected iterable type")
        frame.variables = dict(outer)
        try:
            return _fold(node.form, rounds(frame, range_), body, frame)
        finally:
            frame.variables = outer

    return run


def _fold(form: str, keys: Iterator[Any], body: Step, frame: Frame) -> Any:
    match form:
        case "all" | "exists":
            return _decide(form == "exists", (body for _ in keys), frame)
        case "one":
            return sum(_truth(body(frame)) for _ in keys) == 1
        case "collect":
            return [body(frame) for _ in keys]
        case "remap":
            return {key: body(frame) for key in keys}
    gathered: dict[Any, Any] = {}
    for _ in keys:
        if not isinstance(entries := body(frame), Mapping):
            raise no_such_overload()
        for key, item in entries.items():
            if key in gathered:
                raise EvaluationError(f"insert failed: key {key} already exists")
            gathered[key] = item
    return gathered
