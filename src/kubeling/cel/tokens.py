"""Cuts an expression into tokens, and reads the values of its literals.

One pattern takes the longest token at each place. Text that is no token raises nothing here: it
becomes a last token of its own, since the parser may yet find a mistake that comes before it.

Upstream: the lexer rules of `CEL.g4`, in the library cel-go.
"""

import math
import re
from typing import NamedTuple

from kubeling.cel.values import UInt

END, UNKNOWN = "<EOF>", "UNKNOWN"

_ESCAPE = (
    r"""\\(?:[abfnrtv"'\\?`]|[0-3][0-7]{2}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"""
)
_QUOTED = "|".join(
    pattern.replace("Q", quote)
    for quote in "'\""
    for pattern in (
        r"[rR]QQQ.*?QQQ",
        r"[rR]Q[^Q\n\r]*Q",
        rf"QQQ(?:(?!QQQ)[^\\]|{_ESCAPE})*+QQQ",
        rf"Q(?:[^Q\\\n\r]|{_ESCAPE})*+Q",
    )
)
_WHOLE = "(?:0x[0-9a-fA-F]++|[0-9]++)"
_EXPONENT = "(?:[eE][+-]?[0-9]+)"
_BACKQUOTED = "`[A-Za-z0-9_./ -]"
_KINDS = {
    "BLANK": r"[ \t\n\r\f]+|//[^\n]*",
    "STRING": _QUOTED,
    "BYTES": f"[bB](?:{_QUOTED})",
    "NUM_FLOAT": rf"[0-9]*+\.[0-9]+{_EXPONENT}?|[0-9]++{_EXPONENT}",
    "NUM_UINT": f"{_WHOLE}[uU]",
    "NUM_INT": _WHOLE,
    "SYMBOL": r"(?:in|true|false|null)\b|[=!<>]=|&&|\|\||[-+*/%!?:.,<>()\[\]{}]",
    "IDENTIFIER": r"[A-Za-z_]\w*",
    "ESC_IDENTIFIER": f"{_BACKQUOTED}+`",
    # What begins like a token, up to and including the character that spoils it.
    UNKNOWN: (
        rf"""['"](?:[^\\\n\r]|{_ESCAPE})*+"""
        r"(?:\\(?:[0-3][0-7]?|[xXuU][0-9a-fA-F]*)?)?.?"
        f"|{_BACKQUOTED}*.?|[=&|].?|."
    ),
}
_TOKEN = re.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), re.ASCII | re.DOTALL
)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_WORDS = {"true": True, "false": False, "null": None}


class Token(NamedTuple):
    kind: str
    """A key of `_KINDS`, which is how errors name it. A symbol or a keyword is its own kind."""
    text: str
    offset: int


def tokens_of(source: str) -> list[Token]:
    """All but blanks and comments. The last is of the kind `END` or `UNKNOWN`."""
    tokens = []
    for found in _TOKEN.finditer(source):
        kind, text = str(found.lastgroup), found[0]
        if kind != "BLANK":
            tokens.append(Token(text if kind == "SYMBOL" else kind, text, found.start()))
        if kind == UNKNOWN:
            return tokens
    return [*tokens, Token(END, END, len(source))]


def value_of(literal: Token, *, negative: bool) -> object:
    """Raises ValueError, with the complaint."""
    sign, text = -1 if negative else 1, literal.text
    match literal.kind:
        case "NUM_INT":
            return _whole(text, sign, range(-(2**63), 2**63), "int")
        case "NUM_UINT":
            return UInt(_whole(text[:-1], sign, range(2**64), "uint"))
        case "NUM_FLOAT":
            if math.isinf(float(text)):
                raise ValueError("invalid double literal")
            return sign * float(text)
        case "STRING":
            return _unquoted(text)
        case "BYTES":
            return _bytes(text[1:])
    return _WORDS[text]


def _whole(text: str, sign: int, allowed: range, type_: str) -> int:
    base = 16 if text.startswith("0x") else 10
    digits = text.lstrip("0x") or "0"
    # Python takes quadratic time over a long number, or refuses it.
    if len(digits) > 20 or (number := sign * int(digits, base)) not in allowed:
        raise ValueError(f"invalid {type_} literal")
    return number


def _bytes(quoted: str) -> bytes:
    """An escape gives one byte, and any other character its UTF-8."""
    if quoted[0] not in "rR" and any(each[1] in "uU" for each in re.findall(_ESCAPE, quoted)):
        raise ValueError("unable to unescape string")
    return _unquoted(quoted.encode(errors="replace").decode("latin-1")).encode("latin-1")


def _unquoted(quoted: str) -> str:
    raw, text = quoted[0] in "rR", re.sub("\r\n?", "\n", quoted.lstrip("rR"))
    width = 3 if text.startswith(("'''", '"""')) else 1
    text = text[width:-width]
    return text if raw else re.sub(_ESCAPE, _unescaped, text)


def _unescaped(escape: re.Match[str]) -> str:
    letter, digits = escape[0][1], escape[0][2:]
    if not digits:
        return _CONTROLS.get(letter, letter)
    code = int(letter + digits, 8) if letter.isdigit() else int(digits, 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise ValueError("invalid unicode code point")
    return chr(code)
