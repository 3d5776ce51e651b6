"""Words the output of `kubeling history`: who changed which fields of an object, and when.

The API server supplies the revisions that it still retains. Each is compared with the one before,
and items of a list are matched by name, so that a change reads as `~
spec.containers[name="web"].image: "a" -> "b"`. A Secret's values are never shown.

Upstream: none; the nearest thing is the audit log.
"""

import json
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from kubeling.machinery.encoding.yaml_text import write_yaml
from kubeling.machinery.objects import Object, revision_of, with_metadata
from kubeling.machinery.users import LOOPBACK

_BOOKKEEPING = dict.fromkeys(("generation", "managedFields", "resourceVersion"))
_LIST_KEYS = ("name", "type")
_LONGEST_IN_LINE = 80
_ABSENT: Any = object()


class _Hidden(str):
    """Still differs from another value, but is never shown."""


def history_lines(before: Object | None, changes: list[Object]) -> Iterator[str]:
    """`before` is the object as it was ahead of the first change, if it existed then."""
    if before:
        yield f"The changes up to revision {revision_of(before)} are not retained."
    for change in changes:
        after = None if change["deleted"] else change["object"]
        what = "changed" if after else "deleted"
        yield _heading(what if before else "created", change)
        if before and after:
            lines = _differences("", _comparable(before), _comparable(after))
            yield from (f"  {line}" for line in lines)
        before = after


def _heading(what: str, change: Object) -> str:
    manager, user = change.get("manager"), change.get("user")
    if user == LOOPBACK.name:  # the API server and `Cluster` itself, which the manager tells
        user = None
    who = f"{user} with {manager}" if user and manager else user or manager
    words = (change.get("time"), what, who and f"by {who}", f"(revision {change['revision']})")
    return " ".join(filter(None, words))


def _comparable(obj: Object) -> Object:
    obj = with_metadata(obj, **_BOOKKEEPING)
    if (obj["apiVersion"], obj["kind"]) != ("v1", "Secret"):
        return obj
    # Tools keep a copy of the whole Secret in an annotation.
    annotations, data = (
        {key: _Hidden(value) for key, value in (values or {}).items()}
        for values in (obj["metadata"].get("annotations"), obj.get("data"))
    )
    return with_metadata(obj, annotations=annotations) | {"data": data}


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    before, after = _parts(old), _parts(new)
    # Between two lists that differ only in their order, no part has changed.
    if before is None or after is None or before == after:
        yield from _difference(path.removeprefix("."), old, new)
        return
    for step in sorted(before | after):
        yield from _differences(path + step, before.get(step, _ABSENT), after.get(step, _ABSENT))


def _parts(value: Any) -> dict[str, Any] | None:
    """The fields or items of a value, by their step in a path. None if it is shown as a whole."""
    if value is _ABSENT:
        return {}
    if isinstance(value, dict):
        return {f".{k}" if k.isidentifier() else f"[{_json(k)}]": v for k, v in value.items()}
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for key in _LIST_KEYS:
            parts = {f"[{key}={_json(item[key])}]": item for item in value if key in item}
            if len(parts) == len(value):
                return parts
    return None


def _difference(path: str, old: Any, new: Any) -> Iterator[str]:
    sign = "+" if old is _ABSENT else "-" if new is _ABSENT else "~"
    shown = [
        "(hidden)" if isinstance(value, _Hidden) else _json(value)
        for value in (old, new)
        if value is not _ABSENT
    ]
    if all(len(text) <= _LONGEST_IN_LINE and "\\n" not in text for text in shown):
        yield f"{sign} {path}: {' -> '.join(shown)}"
        return
    yield f"{sign} {path}:"
    for line in list(unified_diff(_lines(old), _lines(new), n=2, lineterm=""))[3:]:
        yield f"  {'...' if line.startswith('@@') else line}"


def _lines(value: Any) -> list[str]:
    if value is _ABSENT:
        return []
    return (value if isinstance(value, str) else write_yaml(value)).splitlines()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
