"""Parses an expression into a tree of `Node`s.

Each rule of the grammar is a method, and binary operators are taken by precedence climbing. The
next few tokens always decide, so nothing is read twice.

The trap is nesting. Kubernetes allows 250 levels, which at several calls a level would overflow
Python's stack. So the rules are generators. One that needs an inner expression yields the tokens
that may end it, and is sent its tree; `_Parser.parse` keeps the waiting rules on a list.

Upstream: the package `parser`, in the library cel-go.
Differs: the first syntax error ends the parse, where Kubernetes guesses at a repair and lists more.
Every level of the tree counts towards its depth of 250, where Kubernetes leaves some out.
"""

from collections import Counter
from collections.abc import Collection, Generator
from typing import TypeVar

from kubeling.cel.errors import CompileError, too_deep
from kubeling.cel.macros import MisusedMacro, expanded
from kubeling.cel.syntax import Node
from kubeling.cel.tokens import END, UNKNOWN, Token, tokens_of, value_of
from kubeling.cel.types import RESERVED_WORDS

_MOST_CHARACTERS = 100_000
_MOST_LEVELS = 250

_RELATION, _SUM, _PRODUCT = 3, 4, 5
_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), _RELATION),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "%"), _PRODUCT),
}

# Kinds of tokens. An error lists those that it expected, in this order.
Kinds = tuple[str, ...]
_SIGNED = ("NUM_FLOAT", "NUM_INT")
_LITERALS = ("true", "false", "null", *_SIGNED, "NUM_UINT", "STRING", "BYTES")
_MEMBER_STARTS = ("[", "{", "(", ".", "-", *_LITERALS, "IDENTIFIER")
_STARTS = ("[", "{", "(", ".", "-", "!", *_LITERALS, "IDENTIFIER")
_FIELDS = ("IDENTIFIER", "ESC_IDENTIFIER")
_ORDER = (END, "[", "]", "{", "}", "(", ")", ".", ",", "-", "!", "?", ":", *_LITERALS, *_FIELDS)

_Result = TypeVar("_Result")
Rule = Generator[Kinds, Node, _Result]


def parse(source: str, *, bindings: bool) -> Node:
    """Raises CompileError. `bindings` allows the macro `cel.bind`."""
    if len(source) > _MOST_CHARACTERS:
        sizes = f"size: {len(source)}, limit {_MOST_CHARACTERS}"
        raise CompileError.of_whole(f"expression code point size exceeds limit: {sizes}")
    root = _Parser(source, bindings).parse()
    # A chain such as `a.b.c` deepens the tree without any nesting, and the later steps recurse.
    level = root.parts
    for _ in range(_MOST_LEVELS):
        if not level:
            break
        level = [part for node in level for part in node.parts]
    if level:
        raise too_deep()
    return root


class _Parser:
    def __init__(self, source: str, bindings: bool) -> None:
        self._source, self._bindings = source, bindings
        self._tokens, self._place = tokens_of(source), 0
        self._next = self._tokens[0]
        self._endings: list[Kinds] = [(END,)]
        """For each expression that is open, the tokens that may end it."""
        self._operands: Counter[int] = Counter()
        """How many right operands are open, of relations and of arithmetic."""
        self._complaints: list[tuple[int, str]] = []
        """Mistakes that do not keep the rest from being read."""

    def parse(self) -> Node:
        waiting = [self._expression()]
        inner: Node | None = None
        while waiting:
            try:
                endings = waiting[-1].send(inner) if inner else next(waiting[-1])
            except StopIteration as finished:
                inner = finished.value
                waiting.pop()
                self._endings.pop()
            else:
                inner = None
                waiting.append(self._expression())
                self._endings.append(endings)
                self._check_nesting()
        self._expect(END)
        if self._complaints:
            raise CompileError.at(self._source, self._complaints)
        assert inner
        return inner

    def _check_nesting(self) -> None:
        if len(self._endings) + max(self._operands.values(), default=0) > _MOST_LEVELS:
            raise CompileError.of_whole(f"expression recursion limit exceeded: {_MOST_LEVELS}")

    # The grammar, from the loosest rule to the tightest

    def _expression(self) -> Rule[Node]:
        """`a ? b : c`, or just `a`."""
        condition = yield from self._binary(0)
        if not (mark := self._accept("?")):
            return condition
        endings, self._endings[-1] = self._endings[-1], (":",)
        chosen = yield from self._binary(0)
        self._endings[-1] = endings
        self._expect(":", then=_STARTS)
        return Node("call", mark.offset, "_?_:_", [condition, chosen, (yield endings)])

    def _binary(self, floor: int) -> Rule[Node]:
        """Operands, joined by operators whose precedence is above the floor."""
        left = yield from self._unary()
        previous = ""
        while (precedence := _PRECEDENCE.get(self._next.kind, 0)) > floor:
            operator = self._take()
            right = yield from self._right_operand(precedence)
            if operator.kind == previous and precedence < _RELATION:
                left.parts.append(right)
            else:
                name = "@in" if operator.kind == "in" else f"_{operator.kind}_"
                left = Node("call", operator.offset, name, [left, right])
            previous = operator.kind
        return left

    def _right_operand(self, precedence: int) -> Rule[Node]:
        """To Kubernetes this is a level of nesting, unless its operator is a logical one."""
        if precedence < _RELATION:
            return (yield from self._binary(precedence))
        sort = min(precedence, _SUM)  # sums and products are counted together
        self._operands[sort] += 1
        self._check_nesting()
        operand = yield from self._binary(precedence)
        self._operands[sort] -= 1
        return operand

    def _unary(self) -> Rule[Node]:
        """A member, after any number of `!` or of `-`. Two of them cancel out."""
        first = self._next
        if first.kind not in _STARTS:
            raise self._unexpected(_STARTS)
        count = 0
        # The sign is part of a number, or the least integer could not be written.
        if first.kind == "!" or (first.kind == "-" and self._peek(1).kind not in _SIGNED):
            while self._accept(first.kind):
                count += 1
            if self._next.kind not in _MEMBER_STARTS:
                if first.kind == "!":
                    raise self._unexpected(_STARTS, spare=True)
                raise self._no_alternative(self._peek(-1))
        member = yield from self._member()
        return Node("call", first.offset, f"{first.kind}_", [member]) if count % 2 else member

    def _member(self) -> Rule[Node]:
        """A primary, and the fields, methods and indexes that follow it."""
        node = yield from self._primary()
        while self._next.kind in (".", "["):
            mark = self._take()
            optional = self._accept("?")
            if mark.kind == "[":
                if not optional:
                    self._need_one_of(("?", *_STARTS))
                index = yield ("]",)
                self._close("]")
                node = Node("call", mark.offset, "_[?_]" if optional else "_[_]", [node, index])
            elif optional:
                name = Node("literal", self._next.offset, value=self._field())
                node = Node("call", mark.offset, "_?._", [node, name])
            elif self._next.kind not in _FIELDS:
                raise self._no_alternative(mark)
            elif self._next.kind == "IDENTIFIER" and self._peek(1).kind == "(":
                node = yield from self._call(self._take().text, node)
            else:
                node = Node("select", mark.offset, self._field(), [node])
        return node

    def _field(self) -> str:
        self._need_one_of(_FIELDS)
        name = self._take()
        if (
            name.kind == "ESC_IDENTIFIER"
        ):  # Kubernetes spells such a field with `__dash__` and so on
            self._complaints.append((name.offset, "unsupported syntax: '`'"))
        return name.text

    def _primary(self) -> Rule[Node]:
        match self._next.kind:
            case "IDENTIFIER" | ".":
                return (yield from self._named())
            case "[":
                return (yield from self._collection("list", "]"))
            case "{":
                return (yield from self._collection("map", "}"))
            case "(":
                self._take()
                inner = yield (")",)
                self._close(")")
                return inner
        return self._literal()

    def _named(self) -> Rule[Node]:
        """A variable, a call of a function, or a message. A dot may stand before the name."""
        first = self._next
        if message := self._message_name():
            return (yield from self._collection("message", "}", message))
        dot = "." if self._accept(".") else ""
        if self._next.kind != "IDENTIFIER":
            raise self._no_alternative(first)
        word = self._take()
        if word.text in RESERVED_WORDS:
            self._complaints.append((first.offset, f"reserved identifier: {word.text}"))
        if self._next.kind == "(":
            return (yield from self._call(dot + word.text, None))
        return Node("name", word.offset, dot + word.text)

    def _message_name(self) -> str:
        """Takes `a.b.C` if a brace follows it."""
        length = 1 if self._next.kind == "." else 0
        while self._peek(length).kind == "IDENTIFIER":
            following = self._peek(length + 1).kind
            if following == "{":
                return "".join(self._take().text for _ in range(length + 1))
            if following != ".":
                break
            length += 2
        return ""

    def _call(self, name: str, receiver: Node | None) -> Rule[Node]:
        call = Node("call", self._take().offset, name, method=receiver is not None)
        if receiver:
            call.parts.append(receiver)
        self._need_one_of((")", *_STARTS))
        if self._next.kind != ")":
            call.parts.append((yield (")", ",")))
            while self._accept(","):
                call.parts.append((yield (")", ",")))
        self._close(")")
        try:
            return expanded(call, bindings=self._bindings)
        except MisusedMacro as error:
            self._complaints.append((error.offset, str(error)))
            return Node("literal", error.offset)

    def _collection(self, form: str, closer: str, name: str = "") -> Rule[Node]:
        """The items of a list, a map or a message. Each may have `?` before it, and `,` after."""
        node = Node(form, self._take().offset, name)
        starts = ("?", *(_FIELDS if form == "message" else _STARTS))
        self._need_one_of((closer, ",", *starts))
        optional: list[bool] = []
        while self._next.kind in starts:
            optional.append(bool(self._accept("?")))
            if form == "map":
                node.parts.append((yield (":",)))
            elif form == "message":
                self._field()
            if form != "list":
                self._expect(":", then=_STARTS)
            node.parts.append((yield (closer, ",")))
            self._need_one_of((closer, ","))
            if not self._accept(","):
                break
        if not optional:
            self._accept(",")
        self._close(closer)
        node.optional = frozenset(index for index, marked in enumerate(optional) if marked)
        return node

    def _literal(self) -> Node:
        node = Node("literal", self._next.offset)
        sign = self._accept("-")
        if sign and self._next.kind not in _SIGNED:
            raise self._no_alternative(sign)
        try:
            node.value = value_of(self._take(), negative=bool(sign))
        except ValueError as error:
            self._complaints.append((node.offset, str(error)))
        return node

    # Reading tokens

    def _peek(self, distance: int) -> Token:
        return self._tokens[min(self._place + distance, len(self._tokens) - 1)]

    def _take(self) -> Token:
        taken, self._next = self._next, self._peek(1)
        self._place += 1
        return taken

    def _accept(self, kind: str) -> Token | None:
        return self._take() if self._next.kind == kind else None

    def _need_one_of(self, kinds: Kinds) -> None:
        if self._next.kind not in kinds:
            raise self._unexpected(kinds)

    def _expect(self, kind: str, then: Kinds = ()) -> None:
        """If what may follow is there already, the token was just left out."""
        if self._accept(kind):
            return
        if self._next.kind in then and self._peek(1).kind != kind:
            raise self._syntax_error(f"missing '{kind}' at {_shown(self._next.text)}")
        raise self._unexpected((kind,))

    def _close(self, bracket: str) -> None:
        self._expect(bracket, then=(*self._endings[-1], *_PRECEDENCE))

    # Syntax errors, in Kubernetes' words

    def _unexpected(self, expected: Kinds, *, spare: bool = False) -> CompileError:
        """The next token is also taken to be spare if the one after it would do."""
        spare = spare or self._peek(1).kind in expected
        fault = f"{'extraneous' if spare else 'mismatched'} input {_shown(self._next.text)}"
        return self._syntax_error(f"{fault} expecting {_listed(expected)}")

    def _no_alternative(self, first: Token) -> CompileError:
        """The tokens from the first to the next begin nothing that the grammar has."""
        end = self._next.offset + len(self._next.text)
        text = self._source[first.offset : end]
        if text[1:] in ("true", "false", "null"):
            return self._syntax_error(f"mismatched input '{text[1:]}' expecting IDENTIFIER")
        return self._syntax_error(f"no viable alternative at input {_shown(text)}")

    def _syntax_error(self, complaint: str) -> CompileError:
        if self._next.kind == UNKNOWN:
            complaint = f"token recognition error at: '{self._next.text}'"
        last = (self._next.offset, f"Syntax error: {complaint}")
        return CompileError.at(self._source, [*self._complaints, last])


def _shown(text: str) -> str:
    escaped = text.replace("\n", r"\n").replace("\r", r"\r").replace("\t", r"\t")
    return f"'{escaped}'"


def _listed(kinds: Collection[str]) -> str:
    names = [kind if kind.isupper() else f"'{kind}'" for kind in _ORDER if kind in kinds]
    return names[0] if len(names) == 1 else f"{{{', '.join(names)}}}"
