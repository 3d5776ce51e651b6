"""Functions of strings, regular expressions among them.

Upstream: the `Strings` extension of cel-go, and `Regex`, in
staging/src/k8s.io/apiserver/pkg/cel/library/regex.go.
"""

import itertools
import math
import string
from typing import Any

from kubeling.cel.errors import EvaluationError
from kubeling.cel.library.declaring import Bound, afford, declare, first, scan, scan_twice
from kubeling.machinery.patterns import compiled_pattern

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_QUOTED = str.maketrans(
    {c: f"\\{e}" for c, e in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
)


def _pattern(text: str) -> Any:
    try:
        return compiled_pattern(text)
    except ValueError as error:
        raise EvaluationError(f"error parsing regexp: {error}") from None


def _matches(text: str, pattern: str) -> bool:
    return _pattern(pattern).search(text.encode()) is not None


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found = _pattern(pattern).finditer(text)
    return [match[0] for match in itertools.islice(found, None if limit < 0 else limit)]


def search_cost(text: int, pattern: int, *_: int) -> int:
    """The cost of matching a pattern, from the lengths of the text and of the pattern."""
    return scan(text + 1) * math.ceil(pattern / 4)


def _position(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise EvaluationError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvaluationError(f"invalid substring range. start: {start}, end: {end}")
    return text[_position(text, start) : None if end is None else _position(text, end)]


def _index_of(text: str, part: str, start: int = 0) -> int:
    _position(text, min(start, 0))
    return text.find(part, start) if part else min(start, len(text))


def _last_index_of(text: str, part: str, end: int) -> int:
    _position(text, min(end, 0))
    return -1 if part and end >= len(text) else text.rfind(part, 0, end + len(part))


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    afford(len(new) * (text.count(old) if limit < 0 else min(limit, text.count(old))))
    return text.replace(old, new, limit)


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    if separator:
        return text.split(separator, max(-1, limit - 1))
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def _join(items: list[Any], separator: str = "") -> str:
    if not all(isinstance(item, str) for item in items):
        raise EvaluationError("join: invalid input: an item is not a string")
    afford(sum(map(len, items)) + len(separator) * len(items))
    return separator.join(items)


def _estimate_replace(text: Bound, old: Bound, new: Bound, *_: Bound) -> tuple[int, int]:
    shortest = len(old.literal or "")
    if not shortest:
        size = (text.size + 1) * new.size + text.size
    else:
        size = text.size if new.size <= shortest else -(-text.size // shortest) * new.size
    return scan_twice(text.size), size


def _estimate_split(text: Bound, _: Bound, limit: Bound | None = None) -> tuple[int, int]:
    count = limit.literal if limit else None
    return scan_twice(text.size), text.size if count is None else count % 2**64


def _estimate_join(items: Bound, separator: Bound | None = None) -> tuple[int, int]:
    separators = max(0, items.size - 1) * separator.size if separator else 0
    size = items.size * items.item_size + separators
    return scan(size), size


declare("string.contains(string) bool", str.__contains__, cost=lambda a, b: scan(a) * scan(b))
declare("string.startsWith(string) bool", str.startswith, cost=lambda _, part: scan(part))
declare("string.endsWith(string) bool", str.endswith, cost=lambda _, part: scan(part))
declare("string.matches(string) bool", _matches, cost=search_cost, vet=_pattern)
declare("matches(string, string) bool", _matches, cost=search_cost, estimate=lambda *_: (1, None))
declare(
    "string.find(string) string",
    lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    cost=search_cost,
    size=first,
    vet=_pattern,
)
declare("string.charAt(int) string", lambda text, index: text[_position(text, index) : index + 1])
declare("string.lastIndexOf(string) int", str.rfind, cost=scan)
declare("string.lastIndexOf(string, int) int", _last_index_of, cost=scan)
declare("string.lowerAscii() string", lambda text: text.translate(_TO_LOWER), cost=scan, size=first)
declare("string.upperAscii() string", lambda text: text.translate(_TO_UPPER), cost=scan, size=first)
declare("string.trim() string", str.strip, cost=scan, size=first)
declare(
    "strings.quote(string) string",
    lambda text: f'"{text.translate(_QUOTED)}"',
    cost=scan,
    size=lambda size: 2 * size + 2,
)
for _more in ("", ", int"):
    _signature = f"string.findAll(string{_more}) list<string>"
    declare(_signature, _find_all, cost=search_cost, size=first, vet=_pattern)
    declare(f"string.indexOf(string{_more}) int", _index_of, cost=scan)
    declare(f"string.substring(int{_more}) string", _substring, cost=scan, size=first)
    _signature = f"string.replace(string, string{_more}) string"
    declare(_signature, _replace, cost=scan_twice, estimate=_estimate_replace)
    _signature = f"string.split(string{_more}) list<string>"
    declare(_signature, _split, cost=scan_twice, estimate=_estimate_split)
for _more in ("", "string"):
    declare(f"list<string>.join({_more}) string", _join, cost=first, estimate=_estimate_join)
