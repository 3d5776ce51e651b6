"""Gives each node of an expression its type, and each call the overloads that it may mean.

This is what refuses `self.replcas > 1` when a CRD is written, and not when its first object is. A
value of type `dyn` may turn out to be anything, so a call on one keeps several overloads, and the
evaluator chooses among them. Complaints are worded as Kubernetes' are.

Upstream: the package `checker`, in the library cel-go.
"""

from collections.abc import Mapping

from kubeling.cel import types
from kubeling.cel.errors import CompileError, EvaluationError
from kubeling.cel.library import interpolation
from kubeling.cel.library.declaring import OVERLOADS
from kubeling.cel.syntax import Node
from kubeling.cel.types import BOOL, DYN, OPEN, Type, common, list_of, map_of, optional_of, settled
from kubeling.cel.values import TYPES, type_of

Scope = Mapping[str, Type]
_LOOP_OPERATORS = {"all": "_&&_", "exists": "_||_"}
_MOST_DOTS = 4
"""More than the name of any variable, type or function has."""
_LARGEST_TYPE = 512
"""Each link of a chain of `.map(x, {x: x})` doubles the type, and the time to compare it."""


def check(source: str, root: Node, variables: Scope) -> set[str]:
    """Types the tree in place, and returns the variables that it mentions. Raises CompileError."""
    checker = _Checker(variables)
    root.type = settled(checker.visit(root, {}))
    if complaints := checker.complaints or checker.flawed_literals:
        raise CompileError.at(source, complaints)
    return checker.mentioned


def _dotted(node: Node, dots: int = _MOST_DOTS) -> str:
    """`a.b.c`, if that is all there is to the node, and it is short enough to be a name."""
    if node.form == "select" and dots and (prefix := _dotted(node.parts[0], dots - 1)):
        return f"{prefix}.{node.name}"
    return node.name.removeprefix(".") if node.form == "name" else ""


class _Checker:
    def __init__(self, variables: Scope) -> None:
        self._variables = variables
        self._mixing_allowed = False
        self.mentioned: set[str] = set()
        self.complaints: list[tuple[int, str]] = []
        self.flawed_literals: list[tuple[int, str]] = []
        """Reported only if the types are sound."""

    def visit(self, node: Node, scope: Scope) -> Type:
        if node.form == "select" and (name := _dotted(node)) in self._variables:
            node.form, node.name, node.parts = "name", name, []
        match node.form:
            case "literal":
                node.type = type_of(node.value)
            case "name":
                node.type = self._name(node, scope)
            case "select":
                node.type = self._type_name(node) or self._field(node, node.name, scope)
            case "has":
                self._field(node, node.name, scope)
                node.type = BOOL
            case "call":
                node.type = self._call(node, scope)
            case "list":
                node.type = list_of(self._items(node.parts, node.optional, scope))
            case "map":
                key = self._items(node.parts[::2], frozenset(), scope)
                node.type = map_of(self._items(node.parts[1::2], node.optional, scope), key=key)
            case "message":
                node.type = self._undeclared(node)
            case "let":
                bound = {node.variables[0]: self.visit(node.parts[0], scope)}
                node.type = self.visit(node.parts[1], {**scope, **bound})
            case _:
                node.type = self._loop(node, scope)
        if _is_too_large(node.type):
            node.type = self._complain(node, f"type has more than {_LARGEST_TYPE} parts")
        return node.type

    def _complain(self, node: Node, complaint: str) -> Type:
        self.complaints.append((node.offset, complaint))
        return DYN

    def _undeclared(self, node: Node) -> Type:
        return self._complain(node, f"undeclared reference to '{node.name}' (in container '')")

    def _no_overload(self, node: Node, name: str, arguments: list[Type]) -> Type:
        names = [str(settled(argument)) for argument in arguments]
        receiver = f"{names.pop(0)}." if node.method else ""
        applied = f"{receiver}({', '.join(names)})"
        complaint = f"found no matching overload for '{name}' applied to '{applied}'"
        return self._complain(node, complaint)

    def _name(self, node: Node, scope: Scope) -> Type:
        name = _dotted(node)
        if name not in scope and name not in self._variables:
            return self._type_name(node) or self._undeclared(node)
        node.name = name
        if name in scope:
            return scope[name]
        self.mentioned.add(name)
        return self._variables[name]

    def _type_name(self, node: Node) -> Type | None:
        """Turns a name such as `int` or `net.IP` into the literal that it is."""
        named = Type(_dotted(node))
        if named.name != "map" and named not in TYPES.values():
            return None
        node.form, node.parts, node.value = "literal", [], named
        return Type("type", (named,))

    def _field(self, node: Node, name: str, scope: Scope) -> Type:
        owner = self.visit(node.parts[0], scope)
        optional = owner.name == "optional_type"
        owner = owner.item if optional else owner
        if owner.fields is not None:
            type_ = owner.field_named(name) or self._complain(node, f"undefined field '{name}'")
        elif owner.name == "map" or owner in (DYN, OPEN):
            type_ = owner.item
        else:
            type_ = self._complain(node, f"type '{owner}' does not support field selection")
        return optional_of(type_) if optional or node.form == "call" else type_

    def _call(self, node: Node, scope: Scope) -> Type:
        if node.name == "_?._":
            node.overloads = OVERLOADS[node.name]
            return self._field(node, node.parts[1].value, scope)
        if node.method and (name := f"{_dotted(node.parts[0])}.{node.name}") in OVERLOADS:
            node.name, node.method, node.parts = name, False, node.parts[1:]
        if node.name.startswith(".") and node.name[1:] in OVERLOADS:
            node.name = node.name[1:]
        allowed = self._mixing_allowed
        self._mixing_allowed |= node.name == "format"  # only its list may hold several types
        arguments = [self.visit(part, scope) for part in node.parts]
        self._mixing_allowed = allowed
        if node.name not in OVERLOADS:
            return self._undeclared(node)
        if node.name in _LOOP_OPERATORS.values():
            for part in node.parts:
                self._expect_bool(part)
            arguments = [BOOL, BOOL]
        results = []
        for overload in OVERLOADS[node.name]:
            if overload.method == node.method and (result := overload.result_for(arguments)):
                node.overloads.append(overload)
                results.append(result)
        if not results:
            return self._no_overload(node, node.name, arguments)
        self._vet_literals(node)
        return results[0] if len(set(results)) == 1 else DYN

    def _expect_bool(self, node: Node) -> None:
        if not common(node.type, BOOL):
            self._complain(node, f"expected type 'bool' but found '{settled(node.type)}'")

    def _vet_literals(self, call: Node) -> None:
        """A constant that is converted, or is a pattern or a format string, must be valid."""
        if call.name == "format":
            template, values = call.parts
            if template.form == "literal" and values.form == "list":
                given = [value.type for value in values.parts]
                for index, complaint in interpolation.flaws(template.value, given):
                    blamed = call if index is None else values.parts[index]
                    self.flawed_literals.append((blamed.offset, complaint))
        elif vet := call.overloads[0].vet:
            argument = call.parts[call.method]
            try:
                if argument.form == "literal":
                    vet(argument.value)
            except EvaluationError as error:
                terse = call.name in ("duration", "timestamp", "matches")
                why = f"invalid {call.name} argument" if terse else str(error)
                self.flawed_literals.append((argument.offset, why))

    def _items(self, nodes: list[Node], optional: frozenset[int], scope: Scope) -> Type:
        shared = OPEN
        for index, node in enumerate(nodes):
            type_ = self.visit(node, scope)
            if index in optional:
                if not common(type_, optional_of(OPEN)):
                    self._complain(node, f"expected type 'optional_type(dyn)' but found '{type_}'")
                type_ = type_.item
            joint = common(shared, type_)
            alike = joint in (shared, type_) and (shared == type_ or _is_open(shared, type_))
            if not alike and not self._mixing_allowed:
                complaint = f"expected type '{settled(shared)}' but found '{settled(type_)}'"
                self.flawed_literals.append((node.offset, complaint))
            else:
                shared = joint or DYN
        return shared

    def _loop(self, node: Node, scope: Scope) -> Type:
        source, *steps = node.parts
        range_ = self.visit(source, scope)
        if range_.name not in ("list", "map") and range_ not in (DYN, OPEN):
            why = "cannot be range of a comprehension (must be list, map, or dynamic)"
            self._complain(source, f"expression of type '{range_}' {why}")
        key = {"list": types.INT, "map": (*range_.parameters, DYN)[0]}.get(range_.name, DYN)
        single = len(node.variables) == 1 and range_.name == "list"
        bound = zip(node.variables, [range_.item] if single else [key, range_.item], strict=False)
        inner = {**scope, **dict(bound)}
        *filters, body = [self.visit(step, inner) for step in steps]
        if node.form in _LOOP_OPERATORS:
            self._expect_bool(steps[0])
            return BOOL
        for condition in [body] if node.form == "one" else filters:
            if not common(condition, BOOL):
                self._no_overload(node, "_?_:_", [condition, DYN, DYN])
        if node.form == "gather":
            entries = common(map_of(OPEN, key=OPEN), body)
            arguments = [map_of(DYN, key=DYN), body]
            return entries or self._no_overload(node, "cel.@mapInsert", arguments)
        return {"one": BOOL, "collect": list_of(body), "remap": map_of(body, key=key)}[node.form]


def _is_too_large(type_: Type) -> bool:
    parts = [type_]
    for part in parts:
        parts += part.parameters
        if len(parts) > _LARGEST_TYPE:
            return True
    return False


def _is_open(*given: Type) -> bool:
    return any(type_ == OPEN or _is_open(*type_.parameters) for type_ in given)
