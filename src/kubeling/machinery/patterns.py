"""Users' regular expressions: Go's syntax, matched in linear time."""

from functools import lru_cache
from typing import Any

_IN_GO_WORDS = {
    "invalid perl operator": "invalid or unsupported Perl syntax",
    "invalid repetition size": "invalid repeat count",
    "missing ]": "missing closing ]",
    "missing )": "missing closing )",
    "no argument for repetition operator": "missing argument to repetition operator",
    "bad repetition operator": "invalid nested repetition operator",
}


@lru_cache(maxsize=1024)
def compiled_pattern(pattern: str) -> Any:
    """Raises ValueError if Go would not take it."""
    import re2  # type: ignore[import-untyped,unused-ignore]

    if "\\C" in pattern.replace("\\\\", ""):  # RE2's "any byte", which Go lacks
        raise ValueError("invalid escape sequence: `\\C`")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        fault, _, part = error.args[0].decode(errors="replace").partition(": ")
        raise ValueError(f"{_IN_GO_WORDS.get(fault, fault)}: `{part}`") from None
