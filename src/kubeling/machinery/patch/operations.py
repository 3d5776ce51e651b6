"""JSON Patch (RFC 6902), which `kubectl patch --type=json` and mutating webhooks send.

    [{"op": "replace", "path": "/spec/containers/0/image", "value": "nginx"}]

No Python library serves, because the one that Kubernetes uses departs from the RFC, and patches in
the wild rely on that. An index may be negative, `replace` may create a key, and a missing key tests
as null. Nor may the document be changed in place or copied whole: see `objects`.

Upstream: `Patch.Apply`, in the library evanphx/json-patch.
"""

import re
from typing import Any

from kubeling.machinery.objects import Object, canonical, deep_copy, same
from kubeling.machinery.patch import MalformedPatch, PatchFailed

MAX_OPERATIONS = 10_000
_COPY_BUDGET = 3 * 1024 * 1024  # each copy can double the document
_INDEX = re.compile("-?[0-9]{1,9}")

_Copies = dict[int, Any]
"""By id, the maps and lists that this patch has made. It copies none of them a second time."""


def json_patch(document: Any, operations: Any) -> Any:
    if not isinstance(operations, list) or not all(isinstance(op, dict) for op in operations):
        raise MalformedPatch("a JSON patch must be a list of operations")
    copied = 0
    own: _Copies = {}
    for operation in operations:
        verb, path = operation.get("op"), _pointer(operation, "path")
        value = operation.get("value")
        if verb in ("move", "copy"):
            source = _pointer(operation, "from")
            value = _get(document, source, absent_is_null=True)
            if verb == "move":
                document = _edit(document, source, "remove", None, own)
            elif (copied := copied + len(canonical(value))) > _COPY_BUDGET:
                raise PatchFailed("the copy operations add too much to the document")
            else:
                value = deep_copy(value)  # a later operation may change either in place
            verb = "add"
        if verb in ("add", "remove", "replace"):
            document = _edit(document, path, verb, value, own)
        elif verb != "test":
            raise PatchFailed(f"unexpected operation: {verb}")
        elif not same(_get(document, path, absent_is_null=True), value):
            raise PatchFailed(f"testing value {operation['path']} failed: test failed")
    return document


def _pointer(operation: Object, name: str) -> list[str]:
    """The steps of the JSON Pointer in one field of an operation."""
    text = operation.get(name)
    if not isinstance(text, str) or text[:1] not in ("", "/"):
        raise PatchFailed(f"operation has no valid {name}")
    return [step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:]]


def _slot(parent: Any, step: str, *, adding: bool = False) -> Any:
    """The key or index that a step names. It must exist, unless it is being added."""
    if isinstance(parent, dict) and (adding or step in parent):
        return step
    if isinstance(parent, list):
        size = len(parent) + adding
        if step == "-" and adding:
            return len(parent)
        if _INDEX.fullmatch(step) and -size <= int(step) < size:
            return int(step) % size
    raise PatchFailed(f"doc is missing path: {step}")


def _get(value: Any, path: list[str], *, absent_is_null: bool = False) -> Any:
    for position, step in enumerate(path, 1):
        if absent_is_null and position == len(path) and isinstance(value, dict):
            return value.get(step)
        value = value[_slot(value, step)]
    return value


def _edit(parent: Any, path: list[str], verb: str, value: Any, own: _Copies) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    # Kubernetes lets `replace` create a key, though the RFC does not.
    adding = not rest and (verb == "add" or (verb == "replace" and isinstance(parent, dict)))
    slot = _slot(parent, step, adding=adding)
    result = parent if id(parent) in own else parent.copy()
    own[id(result)] = result
    if rest:
        result[slot] = _edit(parent[slot], rest, verb, value, own)
    elif verb == "remove":
        del result[slot]
    elif verb == "add" and isinstance(result, list):
        result.insert(slot, value)
    else:
        result[slot] = value
    return result
