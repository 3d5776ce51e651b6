"""Walks one module in source order, works out the types of its expressions, and checks each key."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import NamedTuple

from scripts.check_keys import schema
from scripts.check_keys.schema import ANY, FIELD_NAMES, UNKNOWN, Types
from scripts.check_keys.values import ANYTHING, NOTHING, Value, Word, collection_of, either, named

# What the project's own functions do with keys. Those that are not here get the check for slips.
_FOLLOW_A_PATH = {"dig", "text_at", "count_at"}
_SET_FIELDS = {"updated": "", "filled": "", "with_metadata": "metadata"}
_SET_FIELDS |= {"with_spec": "spec", "with_status": "status"}
"""Each takes an object, and sets its keyword arguments in this part of it."""
_BUILD_FROM_KEYWORDS = {"nonzero", "success"}
_RESULTS = {
    "labels_of": named("labels"),
    "annotations_of": named("annotations"),
    "object_of": named("obj"),
    "spec_of": Value(schema.fields_of(named("obj").types)["spec"]),
    "conditions_of": named("conditions"),
    "find_condition": named("condition"),
    "controller_of": Value(schema.structs_ending("OwnerReference")),
    "owners_of": collection_of(Value(schema.structs_ending("OwnerReference"))),
}
_SAME_ITEMS = {"sorted", "reversed", "list", "tuple", "set", "frozenset", "deep_copy", "filter"}
_SAME_PLACE = {"value", "old", "required"}
"""Attributes of validation's `Field` cursor that stand for the value that it points at."""

_FIELD_LIKE = re.compile(r"[a-z][A-Za-z0-9]*|x-kubernetes-[\w-]+")
"""How fields are spelt, unlike labels, file names, headers and Python's own names."""
_CAMEL_CASE = re.compile(r"[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*")
_DOTTED_PATH = re.compile(r"\.?(\w+(?:\[[^\]]*\])*(?:\.\w+(?:\[[^\]]*\])*)+)")
_RESOURCE_NAMES = ("cpu", "memory")
_ROOTS = ("metadata", "spec", "status")


class Finding(NamedTuple):
    line: int
    key: str
    types: Types
    """None of these has the key."""


def findings_in(module: ast.Module) -> list[Finding]:
    walker = _Walker()
    walker.visit(module)
    # A match of a regular expression is subscripted by the names of its groups.
    return [each for each in sorted(walker.findings.values()) if each.key not in walker.groups]


class _Walker(ast.NodeVisitor):
    """Visiting an expression returns its `Value`."""

    def __init__(self) -> None:
        self.findings: dict[Word, Finding] = {}
        self.groups: set[str] = set()
        self._variables: dict[str, Value] = {}

    # The checks, from the strictest down.

    def _step(self, owner: Types, word: Word) -> Types:
        """Checks a word that is certainly a key, and returns the types under it."""
        fields, entries = schema.fields_of(owner or UNKNOWN), schema.entries_of(owner)
        if word.text in fields:
            return fields[word.text] | entries
        if word.text in _RESOURCE_NAMES and ANY in owner:
            return UNKNOWN
        if entries:  # a map takes any key, but this may also be a struct, as with `selector`
            self._check_for_slip(word, owner)
            return entries
        is_typed = bool(owner) and ANY not in owner
        if _FIELD_LIKE.fullmatch(word.text) or (is_typed and word.text.isidentifier()):
            self.findings[word] = Finding(word.line, word.text, owner or UNKNOWN)
        else:
            self._check_for_slip(word)
        return UNKNOWN

    def _maybe_step(self, owner: Types, word: Word) -> Types:
        """Checks a word that is a key only if the owner is an API object."""
        if ANY not in owner and schema.fields_of(owner):
            return self._step(owner, word)
        if ANY in owner or not owner:
            self._check_for_slip(word)
        return UNKNOWN

    def _check_for_slip(self, word: Word, owner: Types = UNKNOWN) -> None:
        if schema.is_slip(word.text, owner):
            self.findings.setdefault(word, Finding(word.line, word.text, owner))

    def _check_siblings(self, values: Sequence[Value], of_one_struct: bool = False) -> None:
        """Words that stand together are taken for keys if at least half of them are fields."""
        words = [word for value in values for word in value.words]
        texts = {word.text for word in words}
        fields = texts & FIELD_NAMES
        if fields != texts and 2 * len(fields) >= len(texts):
            for word in words:
                self._check_for_slip(word)
                if of_one_struct and word.text.islower() and len(word.text) > 2:
                    self._check_for_slip(word, schema.structs_with(fields))

    def _check_text(self, text: str, line: int) -> None:
        """Any string may be a key in camel case, or a path such as `spec.ports[0].name`."""
        self.groups.update(re.findall(r"\(\?P<(\w+)>", text))
        if _CAMEL_CASE.fullmatch(text) or text.startswith("x-kubernetes-"):
            self._check_for_slip(Word(text, line))
        elif path := _DOTTED_PATH.fullmatch(text):
            steps = [Word(step, line) for step in re.sub(r"\[.*?\]", "", path[1]).split(".")]
            if steps[0].text in _ROOTS:
                types = UNKNOWN
                for step in steps:
                    types = self._step(types | schema.items_of(types), step)
            else:
                self._check_siblings([Value(words=tuple(steps))])

    def _under(self, owner: Value, key: Value) -> Value:
        if owner.entries:  # a table that the module has written out
            return owner.entry
        if key.words:
            return either(Value(self._step(owner.types, word)) for word in key.words)
        if owner.members or schema.fields_of(owner.types):
            return ANYTHING
        return Value(schema.items_of(owner.types) | schema.entries_of(owner.types) or UNKNOWN)

    def _expecting(self, types: Types, node: ast.expr) -> Value:
        """Visits an expression whose value goes where these types belong."""
        match node:
            case ast.Dict():
                return self.visit_Dict(node, types)
            case ast.List(elts) | ast.Tuple(elts) if items := schema.items_of(types):
                for each in elts:
                    self._expecting(items, each)
                return Value(types)
        return self.visit(node)

    # Variables.

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self._variables = self._variables, dict(self._variables)
        yield
        self._variables = outer

    def _bind(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                is_known = value.words or value.members or (value.types and ANY not in value.types)
                self._variables[name] = value if is_known else named(name)
            case ast.Tuple(elts):
                members = value.members if len(value.members) == len(elts) else ()
                for each, member in zip_longest(elts, members, fillvalue=ANYTHING):
                    self._bind(each, member)
            case _:
                self.visit(target)

    def _assign(self, target: ast.expr, node: ast.expr) -> Value:
        if isinstance(target, ast.Subscript):
            return self._expecting(self.visit(target).types, node)
        before = self._variables.get(getattr(target, "id", ""))
        value = self.visit(node)
        self._bind(target, value)
        if before:  # the assignment may be in a branch that is not taken
            self._variables[target.id] = either([before, self._variables[target.id]])
        return value

    def visit_Assign(self, node: ast.Assign) -> None:
        for target in node.targets:
            self._assign(target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._expecting(self.visit(node.target).types, node.value)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Value:
        return self._assign(node.target, node.value)

    def visit_Name(self, node: ast.Name) -> Value:
        if node.id == "EMPTY":
            return NOTHING
        return self._variables.get(node.id) or named(node.id)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> Value:
        """Annotations are left out, since `list["Node"]` is no look-up."""
        signature = node.args
        for default in filter(None, [*signature.defaults, *signature.kw_defaults]):
            self.visit(default)
        with self._scope():
            for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs):
                self._variables[parameter.arg] = named(parameter.arg)
            for statement in node.body if isinstance(node.body, list) else [node.body]:
                self.visit(statement)
        return ANYTHING

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_For(self, node: ast.For) -> None:
        self._bind(node.target, self.visit(node.iter).item)
        for statement in (*node.body, *node.orelse):
            self.visit(statement)

    def visit_ListComp(self, node: ast.ListComp | ast.DictComp) -> Value:
        with self._scope():
            for clause in node.generators:
                self._bind(clause.target, self.visit(clause.iter).item)
                for condition in clause.ifs:
                    self.visit(condition)
            if not isinstance(node, ast.DictComp):
                return collection_of(self.visit(node.elt))
            self.visit(node.key)
            self.visit(node.value)
        return ANYTHING

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    # Expressions.

    def generic_visit(self, node: ast.AST) -> Value:
        super().generic_visit(node)
        return ANYTHING

    def visit_Constant(self, node: ast.Constant) -> Value:
        if not isinstance(node.value, str) or not node.value:
            return NOTHING
        self._check_text(node.value, node.lineno)
        return Value(frozenset(["string"]), (Word(node.value, node.lineno),))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Value:
        """Of `f"spec.ports[{index}].name"`, all but the index can be checked."""
        text = ""
        for part in node.values:
            if isinstance(part, ast.Constant):
                text += part.value
            else:
                self.visit(part)
                text += "{}"
        self._check_text(text.removesuffix(".{}"), node.lineno)
        return ANYTHING

    def visit_Tuple(self, node: ast.Tuple) -> Value:
        members = [self.visit(each) for each in node.elts]
        self._check_siblings(members)
        return collection_of(*members)

    visit_List = visit_Set = visit_Tuple

    def visit_Starred(self, node: ast.Starred) -> Value:
        return self.visit(node.value).item

    def visit_Dict(self, node: ast.Dict, expected: Types = UNKNOWN) -> Value:
        keys = [self.visit(key) if key else ANYTHING for key in node.keys]
        if ANY in expected and any(word.text == "spec" for key in keys for word in key.words):
            expected = named("obj").types
        self._check_siblings(keys, of_one_struct=True)
        entries = []
        for key, entry in zip(keys, node.values, strict=True):
            under = UNKNOWN
            for word in key.words:
                if word.text == "metadata":
                    under = named("metadata").types
                elif ANY not in expected or len(keys) == 1:
                    under = self._maybe_step(expected, word)
            entries.append(self._expecting(under, entry))
        return Value(members=tuple(keys), entries=tuple(entries)) if keys else NOTHING

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        if getattr(node.value, "id", "") in ("list", "tuple", "dict", "Callable", "Literal"):
            return ANYTHING
        owner, key = self.visit(node.value), self.visit(node.slice)
        return owner if isinstance(node.slice, ast.Slice) else self._under(owner, key)

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner = self.visit(node.value)
        if node.attr == "query":
            return named("query")
        return owner if node.attr in _SAME_PLACE else ANYTHING

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        values = [self.visit(each) for each in node.values]
        return either(values) if isinstance(node.op, ast.Or) else values[-1]

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        self.visit(node.test)
        return either([self.visit(node.body), self.visit(node.orelse)])

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        left = self.visit(node.left)
        if not isinstance(node.op, ast.BitOr):
            self.visit(node.right)
            return ANYTHING
        if isinstance(node.right, ast.Dict) and ANY in left.types:
            # This is the usual edit of an object, so its keys are fields as a subscript's are.
            for key in filter(None, node.right.keys):
                for word in self.visit(key).words:
                    self._step(UNKNOWN, word)
        right = self._expecting(left.types, node.right)
        return Value(left.types | right.types or UNKNOWN)

    def visit_Compare(self, node: ast.Compare) -> Value:
        left, right, *_ = [self.visit(each) for each in (node.left, *node.comparators)]
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            for word in left.words:
                self._maybe_step(right.types, word)
        return ANYTHING

    def visit_Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            name, receiver = node.func.attr, self.visit(node.func.value)
        else:
            name, receiver = getattr(node.func, "id", ""), None
            self.visit(node.func)
        if name in _SET_FIELDS and node.args:
            return self._set_fields(node, _SET_FIELDS[name])
        arguments = [self.visit(each) for each in node.args]
        self._check_siblings(arguments)
        for keyword in node.keywords:
            # Python's own parameters are in snake case, so one in camel case is a field.
            if keyword.arg and (name in _BUILD_FROM_KEYWORDS or _CAMEL_CASE.fullmatch(keyword.arg)):
                self._step(UNKNOWN, Word(keyword.arg, keyword.lineno))
            self.visit(keyword.value)
        if receiver:
            return self._method(receiver, name, arguments)
        if name in _FOLLOW_A_PATH:
            value, *path = arguments
            for step, argument in zip(path, node.args[1:], strict=True):
                value = ANYTHING if isinstance(argument, ast.Starred) else self._under(value, step)
            return value
        if name in _SAME_ITEMS and arguments:
            return arguments[-1]
        if name == "enumerate":
            return collection_of(collection_of(ANYTHING, arguments[0].item))
        return _RESULTS.get(name, ANYTHING)

    def _method(self, receiver: Value, name: str, arguments: list[Value]) -> Value:
        match name, arguments:
            case "get" | "pop" | "setdefault", [key, *_]:
                return self._under(receiver, key)
            case "values", []:
                return collection_of(receiver.entry)
            case "items" | "entries", []:
                key = receiver.item if receiver.entries else ANYTHING
                return collection_of(collection_of(key, receiver.entry))
            case "split", [] if len(receiver.words) == 1:
                text, line = receiver.words[0].text, receiver.words[0].line
                members = [Value(words=(Word(each, line),)) for each in text.split()]
                self._check_siblings(members)
                return collection_of(*members)
        return receiver if name in _SAME_PLACE else ANYTHING

    def _set_fields(self, call: ast.Call, part: str) -> Value:
        whole = self.visit(call.args[0]).types or UNKNOWN
        owner = self._step(whole, Word(part, call.lineno)) if part else whole
        for changes in call.args[1:]:
            self._expecting(owner, changes)
        for keyword in call.keywords:
            under = self._step(owner, Word(keyword.arg, keyword.lineno)) if keyword.arg else owner
            self._expecting(under, keyword.value)
        return Value(whole)
