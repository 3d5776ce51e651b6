"""Reads and edits Kubernetes objects, which are plain dicts that nobody changes.

An object is held in its wire form: the JSON that `kubectl get -o json` shows. The store, every
informer and every controller hold the very same dict, so one that changed it would change it for
all, with no new resourceVersion and no event. Hence the rule: once an object has been handed on, it
is never changed. An edit makes a new one, which copies only the path to the change:

    ready = with_status(pod, phase="Running")
    ready["spec"] is pod["spec"]  # True

That sharing saves work as well as memory. Decoding, defaulting and validation skip whatever `is`
the same as in the stored object.

A field that is unset is usually absent, so read an optional one with `.get` or `dig`. mypy cannot
see a misspelt key; scripts/check_keys can.

Upstream: `Unstructured`, in staging/src/k8s.io/apimachinery/pkg/apis/meta/v1/unstructured.
Differs: Go code calls `DeepCopy` before it edits an object from a cache.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

Object = dict[str, Any]
"""An object or any part of one, such as a pod's spec."""
Key = tuple[str, str]
"""Namespace and name. The namespace of a cluster-scoped object is the empty string."""

EMPTY: Object = {}
"""Stands in for an absent mapping without allocating one."""

canonical = msgspec.json.Encoder(order="sorted").encode
"""Encodes a value as JSON with sorted keys, so that equal values give equal bytes."""


def key_of(obj: Object) -> Key:
    meta = obj["metadata"]
    return meta.get("namespace", ""), meta["name"]


def key_in(body: Object) -> Key:
    """Like `key_of`, for the body of a request, which may be malformed or lack a name."""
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
    """The resourceVersion as a number: the revision of the store that last wrote the object."""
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
    """Whether it has been deleted, and waits for its finalizers or its grace period."""
    return "deletionTimestamp" in obj["metadata"]


def controller_of(obj: Object) -> Object | None:
    """The reference to the one owner that manages the object, such as a pod's ReplicaSet."""
    for owner in owners_of(obj):
        if owner.get("controller"):
            return owner
    return None


def controller_reference(owner: Object) -> Object:
    """The entry of `ownerReferences` by which an owner marks an object as its own to manage."""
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
    """Like `dig`, with the empty string for a field that is unset."""
    text: str = dig(value, *path, default="")
    return text


def count_at(value: Any, *path: str) -> int:
    """Like `dig`, with 0 for a field that is unset."""
    count: int = dig(value, *path, default=0)
    return count


def updated(obj: Object, changes: Mapping[str, Any] = EMPTY, /, **fields: Any) -> Object:
    """A copy with these fields set. A value of None removes its field."""
    if fields:
        changes = {**changes, **fields} if changes else fields
    result = {**obj, **changes}
    for name, value in changes.items():
        if value is None:
            del result[name]
    return result


def filled(obj: Object, **fields: Any) -> Object:
    """Sets only the fields that are unset, as defaults do. Returns `obj` itself if none is."""
    missing = {k: v for k, v in fields.items() if v is not None and obj.get(k) is None}
    return obj | missing if missing else obj


def with_metadata(obj: Object, **fields: Any) -> Object:
    """A copy whose metadata has these fields set. A value of None removes its field."""
    return obj | {"metadata": updated(obj.get("metadata", EMPTY), fields)}


def with_annotations(obj: Object, changes: Mapping[str, str | None]) -> Object:
    """A copy with these annotations set. A value of None removes its annotation."""
    return with_metadata(obj, annotations=updated(annotations_of(obj), changes) or None)


def with_spec(obj: Object, **fields: Any) -> Object:
    """A copy whose spec has these fields set. A value of None removes its field."""
    return obj | {"spec": updated(obj.get("spec", EMPTY), fields)}


def with_status(obj: Object, **fields: Any) -> Object:
    """A copy whose status has these fields set. A value of None removes its field."""
    return obj | {"status": updated(obj.get("status", EMPTY), fields)}


def same(left: Any, right: Any) -> bool:
    """Equality as JSON sees it. Python alone takes 1, 1.0 and True for the same value."""
    if left is right:
        return True
    if left != right:
        return False
    return type(left) is str or canonical(left) == canonical(right)


def deep_copy(value: T) -> T:
    """A copy that shares nothing, for code that will change it in place."""
    copy: T = msgspec.to_builtins(value)
    return copy
