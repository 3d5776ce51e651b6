"""Recognises the calls that are macros, such as `has(self.name)` and `list.all(x, x > 0)`.

They look like functions but are none, since an argument is not evaluated first: it names a variable
or a field. CEL expands each loop into a general comprehension. Here it stays a whole loop, which is
simpler to check and faster to run.

Upstream: `macro.go`, in the package `parser` of the library cel-go.
"""

from kubeling.cel.syntax import Node

_LOOPS = {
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
_ACCUMULATOR = "__result__"


class MisusedMacro(Exception):
    def __init__(self, argument: Node, complaint: str) -> None:
        super().__init__(complaint)
        self.offset = argument.offset


def expanded(call: Node, *, bindings: bool) -> Node:
    """What the call stands for, which is mostly itself. Raises MisusedMacro."""
    if not call.method:
        return _has(call) if call.name == "has" and len(call.parts) == 1 else call
    receiver, *arguments = call.parts
    signature = call.name, len(arguments)
    if signature in _LOOPS:
        return _loop(call, *_LOOPS[signature])
    if signature in (("optMap", 2), ("optFlatMap", 2)):
        return _optional_map(call)
    if bindings and signature == ("bind", 3) and (receiver.form, receiver.name) == ("name", "cel"):
        name = _variable(arguments[0], "cel.bind() variable names must be simple identifiers")
        return Node("let", call.offset, parts=arguments[1:], variables=(name,))
    return call


def _variable(argument: Node, complaint: str) -> str:
    if argument.form != "name":
        raise MisusedMacro(argument, complaint)
    return argument.name


def _has(call: Node) -> Node:
    (field,) = call.parts
    if field.form not in ("select", "has"):  # to Kubernetes, a `has` is a kind of selection
        raise MisusedMacro(field, "invalid argument to has() macro")
    return Node("has", call.offset, field.name, field.parts)


def _loop(call: Node, form: str, count: int) -> Node:
    variables, steps = call.parts[1 : count + 1], call.parts[count + 1 :]
    complaint = "argument must be a simple name"
    if call.name in ("filter", "map"):
        complaint = "argument is not an identifier"
    names = tuple(_variable(variable, complaint) for variable in variables)
    if len(set(names)) < count:
        raise MisusedMacro(variables[1], f"duplicate variable name: {names[1]}")
    if _ACCUMULATOR in names:
        clashing = variables[names.index(_ACCUMULATOR)]
        raise MisusedMacro(clashing, "iteration variable overwrites accumulator variable")
    if call.name == "filter":
        steps.append(variables[0])
    return Node(form, call.offset, parts=[call.parts[0], *steps], variables=names)


def _optional_map(call: Node) -> Node:
    """`a.optMap(x, body)` is `a.hasValue() ? optional.of(body) : optional.none()`, with `x` bound.

    A receiver that is more than a name is bound too. If it were written twice, the tree would
    double with each link of a chain.
    """
    receiver, variable, body = call.parts
    name = _variable(variable, f"{call.name}() variable name must be a simple identifier")
    offset = call.offset
    target = receiver if receiver.form == "name" else Node("name", offset, "@target")
    present = Node("call", offset, "hasValue", [target], method=True)
    value = Node("call", offset, "value", [target], method=True)
    result = Node("let", offset, parts=[value, body], variables=(name,))
    if call.name == "optMap":
        result = Node("call", offset, "optional.of", [result])
    choice = Node("call", offset, "_?_:_", [present, result, Node("call", offset, "optional.none")])
    if target is receiver:
        return choice
    return Node("let", offset, parts=[receiver, choice], variables=(target.name,))
