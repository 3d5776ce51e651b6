"""Objects are plain dicts in wire form, and nobody changes one that has been handed on.

An edit copies the path that it changes and shares the rest, so `is` tells what did not change.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

Object = dict[str, Any]
Key = tuple[str, str]
"""Namespace and name. The namespace of a cluster-scoped object is the empty string."""

EMPTY: Object = {}
"""Stands in for an absent mapping without allocating one."""

canonical = msgspec.json.Encoder(order="sorted").encode


def key_of(obj: Object) -> Key:
    meta = obj["metadata"]
    return meta.get("namespace", ""), meta["name"]


def key_in(body: Object) -> Key:
    """Of an object that is yet to be created, and may lack a name."""
    meta = body.get("metadata")
    if not isinstance(meta, dict):
        return "", ""
    return meta.get("namespace") or "", meta.get("name") or ""


def name_of(obj: Object) -> str:
    name: str = obj["metadata"]["name"]
    return name


def namespace_of(obj: Object) -> str:
    namespace: str = obj["metadata"].get("namespace", "")
    return namespace


def uid_of(obj: Object) -> str:
    uid: str = obj["metadata"]["uid"]
    return uid


def revision_of(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj["metadata"].get("labels", EMPTY)
    return labels


def annotations_of(obj: Object) -> dict[str, str]:
    annotations: dict[str, str] = obj["metadata"].get("annotations", EMPTY)
    return annotations


def finalizers_of(obj: Object) -> list[str]:
    finalizers: list[str] = obj["metadata"].get("finalizers", [])
    return finalizers


def owners_of(obj: Object) -> list[Object]:
    owners: list[Object] = obj["metadata"].get("ownerReferences", [])
    return owners


def is_terminating(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def controller_of(obj: Object) -> Object | None:
    for owner in owners_of(obj):
        if owner.get("controller"):
            return owner
    return None


def controller_reference(owner: Object) -> Object:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of keys, or the default where the path breaks off."""
    for step in path:
        if not isinstance(value, dict):
            return default
        value = value.get(step)
    return default if value is None else value


def text_at(value: Any, *path: str) -> str:
    text: str = dig(value, *path, default="")
    return text


def count_at(value: Any, *path: str) -> int:
    count: int = dig(value, *path, default=0)
    return count


def updated(obj: Object, changes: Mapping[str, Any] = EMPTY, /, **fields: Any) -> Object:
    """A copy with these fields set. None removes a field."""
    if fields:
        changes = {**changes, **fields} if changes else fields
    result = {**obj, **changes}
    for name, value in changes.items():
        if value is None:
            del result[name]
    return result


def filled(obj: Object, **fields: Any) -> Object:
    """The object with those of these fields that it lacks; itself if it lacks none."""
    missing = {k: v for k, v in fields.items() if v is not None and obj.get(k) is None}
    return obj | missing if missing else obj


def with_metadata(obj: Object, **fields: Any) -> Object:
    return obj | {"metadata": updated(obj.get("metadata", EMPTY), fields)}


def with_annotations(obj: Object, changes: Mapping[str, str | None]) -> Object:
    return with_metadata(obj, annotations=updated(annotations_of(obj), changes) or None)


def with_spec(obj: Object, **fields: Any) -> Object:
    return obj | {"spec": updated(obj.get("spec", EMPTY), fields)}


def with_status(obj: Object, **fields: Any) -> Object:
    return obj | {"status": updated(obj.get("status", EMPTY), fields)}


def same(left: Any, right: Any) -> bool:
    """Equality as JSON sees it. Python alone takes 1, 1.0 and True for the same value."""
    if left is right:
        return True
    return bool(left == right) and (type(left) is str or canonical(left) == canonical(right))


def deep_copy(value: T) -> T:
    copy: T = msgspec.to_builtins(value)
    return copy
