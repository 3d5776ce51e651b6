"""Compiles the regular expressions that users write, in CRD schemas and in CEL.

They are in Go's syntax, which is RE2's. Python's `re` reads some of them differently, and can take
exponential time over a pattern such as `(a+)+$`, during which no other request would be served.

Upstream: none; Go's own package `regexp` does this job there.
"""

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
    """Raises ValueError, in Go's words, if Go would not take the pattern."""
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
