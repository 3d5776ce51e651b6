"""Splits a manifest file into its documents, as kubectl does.

Files are often joined, by `cat` or by a tool such as `jq`. So JSON values may follow each other,
and each part may bring its own byte-order mark.

Upstream: `YAMLOrJSONDecoder`, in staging/src/k8s.io/apimachinery/pkg/util/yaml.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from kubeling.machinery.encoding.json_text import Duplicate, parse_json

BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"

_MARKS_AT_LINE_START = re.compile(f"^{BYTE_ORDER_MARK}+", re.MULTILINE)
_BEFORE_JSON = re.compile(rf"[ \t\r\n{BYTE_ORDER_MARK}]*(?=[{{\[]|null$)", re.MULTILINE)
_STRICT_GROUPS = ("apiserver.config.k8s.io/", "pod-security.admission.config.k8s.io/")


def parse_documents(content: str | bytes) -> Iterator[Any]:
    """Yields each document, and None for an empty one. Raises ValueError."""
    text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
    position = 0
    # JSON is not left to the YAML parser, which refuses some of its escapes.
    while span := _json_value_at(text, position):
        start, position = span
        yield _unless_ambiguous(*parse_json(text[start:position].encode()))
    rest = text[position:]
    if rest.strip():
        lines_before = "\n" * text.count("\n", 0, position)  # keeps the line numbers of errors
        yield from _yaml_documents(lines_before + rest)


def _json_value_at(text: str, position: int) -> tuple[int, int] | None:
    """Where the next value starts and ends, if it is JSON."""
    if (gap := _BEFORE_JSON.match(text, position)) is None:
        return None
    try:
        _, end = json.JSONDecoder().raw_decode(text, gap.end())
    except (ValueError, RecursionError):
        return None
    return gap.end(), end


def _yaml_documents(text: str) -> Iterator[Any]:
    from kubeling.machinery.encoding.yaml_text import parse_yaml

    for value, duplicates in parse_yaml(_MARKS_AT_LINE_START.sub("", text)):
        repeated = {duplicate.path: duplicate.complaint for duplicate in duplicates}
        if "kind" in repeated and "metadata" in repeated:  # the first object would be lost
            raise ValueError(f"{repeated['kind']}; put a line of --- between two objects")
        yield _unless_ambiguous(value, duplicates)


def _unless_ambiguous(value: Any, duplicates: list[Duplicate]) -> Any:
    """A field that is given twice is refused in the API server's settings, as it is upstream.

    Of two lists of `resources`, say, only the last would be encrypted.
    """
    is_object = duplicates and isinstance(value, dict)
    if is_object and str(value.get("apiVersion")).startswith(_STRICT_GROUPS):
        raise ValueError(duplicates[0].complaint)
    return value
