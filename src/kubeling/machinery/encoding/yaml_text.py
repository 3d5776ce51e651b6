"""Reads and writes YAML as kubectl does.

PyYAML supplies only the events. The values are built here, for two reasons. Go reads plain scalars
differently (`y`, `0o644`, `1e3`, `12:30`, dates). And a few lines of aliases can expand to
gigabytes, so aliases and depth need a budget.

Upstream: `YAMLToJSON`, in the library sigs.k8s.io/yaml.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubeling.machinery.encoding import json_text
from kubeling.machinery.encoding.json_text import Duplicate, Steps, check_depth, path_text

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_ALIAS_BUDGET = 3 * 1024 * 1024
"""What aliases may add to a document, roughly in bytes: as much as a request may hold."""
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


def parse_yaml(
    text: bytes | str, most_nodes: float = math.inf
) -> Iterator[tuple[Any, list[Duplicate]]]:
    """Yields each document, with the keys that it gives twice (the last one counts)."""
    try:
        events = yaml.parse(text, Loader=_Loader)
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = _Document(events, most_nodes)
                value = document.node(next(events), (), 0)
                check_depth(value)
                yield value, document.duplicates
    except yaml.YAMLError as error:
        raise ValueError(f"yaml: {' '.join(str(error).split())}") from None


def write_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Writer, allow_unicode=True, width=1 << 20)


class _Writer(_Dumper):  # type: ignore[misc,valid-type]
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        ambiguous = _NOT_FINITE.fullmatch(text) or not isinstance(_plain(text), str)
        style = '"' if ambiguous else None
        node: yaml.ScalarNode = self.represent_scalar(f"{_TAG}str", text, style=style)
        return node


_Writer.add_representer(str, _Writer.represent_text)


def _plain(text: str) -> Any:
    """The value of a scalar that has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        sign, body = found.groups()
        return int(sign + body, 8 if body[0] == "0" and body[1:2].isdigit() else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"yaml: {text} has no JSON form")
    return text


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag == f"{_TAG}binary":
        return base64.b64decode(event.value).decode(errors="replace")
    typed = event.tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool", f"{_TAG}null")
    value = _plain(event.value) if typed or not (event.tag or event.style) else event.value
    if typed and isinstance(value, str):
        raise ValueError(f"yaml: cannot decode `{value}` as a {event.tag}")
    return value


class _Document:
    def __init__(self, events: Iterator[yaml.Event], most_nodes: float) -> None:
        self.duplicates: list[Duplicate] = []
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes_left = most_nodes
        self._size = 0
        self._aliased = 0

    def node(self, event: Any, path: Steps, depth: int) -> Any:
        if depth > json_text.MAX_DEPTH:
            raise ValueError("yaml: exceeded max depth")
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise ValueError("yaml: the document has too many values; send it as JSON")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "")
        size_before = self._size
        self._size += 8 + len(getattr(event, "value", ""))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = enumerate(self._children())
            value = [self.node(item, (path, index), depth + 1) for index, item in items]
        else:
            value = self._mapping(path, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError(f"yaml: unknown anchor '{anchor}' referenced")
        value, size = self._anchors[anchor]
        self._size += size
        self._aliased += size
        if self._aliased > _ALIAS_BUDGET:
            raise ValueError("yaml: document contains excessive aliasing")
        return value

    def _mapping(self, path: Steps, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        written = set()
        for event in self._children():
            key = self.node(event, path, depth)
            if key is None or isinstance(key, dict | list):
                raise ValueError(f"yaml: invalid map key under '{path_text(path)}'")
            name = str(key).lower() if isinstance(key, bool) else str(key)
            value = self.node(start := next(self._events), (path, name), depth)
            if name == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise ValueError("yaml: map merge requires map or sequence of maps")
                    result |= source
                continue
            if name in written and len(self.duplicates) < json_text.MOST_DUPLICATES:
                line = start.start_mark.line + 1 if start.start_mark else 0
                complaint = f'line {line}: key "{path_text(((), name))}" already set in map'
                self.duplicates.append(Duplicate(path_text((path, name)), complaint))
            written.add(name)
            result[name] = value
        return result
