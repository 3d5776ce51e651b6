"""JSON Merge Patch (RFC 7386), which `kubectl patch --type=merge` sends.

The patch looks like the object. Maps are merged key by key, null deletes a key, and anything else,
a list included, replaces what was there.

Upstream: `MergePatch`, in the library evanphx/json-patch.
"""

from typing import Any


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(target, dict):
        return without_nulls(patch)
    if not isinstance(patch, dict):
        return patch
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge_patch(result.get(key), value)
    return result


def without_nulls(value: Any) -> Any:
    """Drops every key whose value is null, since in a new value it has nothing to delete.

    The RFC stops at lists. Kubernetes goes on into their items, but keeps an item that is null.
    """
    if isinstance(value, dict):
        members = {key: without_nulls(each) for key, each in value.items() if each is not None}
        return value if members == value else members
    if isinstance(value, list):
        items = [without_nulls(item) for item in value]
        return value if items == value else items
    return value
