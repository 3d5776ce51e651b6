"""Strategic merge patch: a merge patch in which the schema says how lists are merged."""

from collections.abc import Callable, Hashable
from typing import Any, cast

from kubeling.model.objects import Object
from kubeling.model.patch import MalformedPatch
from kubeling.model.schema.catalog import Type

_DIRECTIVE, _RETAIN = "$patch", "$retainKeys"
_ORDER, _DELETE = "$setElementOrder/", "$deleteFromPrimitiveList/"


def strategic_patch(type_: Type, target: Any, patch: Any) -> Object:
    if not isinstance(patch, dict):
        raise MalformedPatch("a strategic merge patch must be an object")
    directive = patch.get(_DIRECTIVE)
    if directive not in (None, "replace", "delete"):
        raise MalformedPatch(f"unknown patch type: {directive}")
    if directive == "delete":
        return {}
    result = dict(target) if isinstance(target, dict) and not directive else {}
    if _RETAIN in patch:
        retained = _list_in(patch, _RETAIN)
        if any(k[:1] != "$" and v is not None and k not in retained for k, v in patch.items()):
            raise MalformedPatch("$retainKeys must list every field that the patch sets")
        result = {key: value for key, value in result.items() if key in retained}
    for key, value in patch.items():
        if key in (_DIRECTIVE, _RETAIN) or key.startswith(_DELETE):
            continue
        if key.startswith(_ORDER):
            key = key.removeprefix(_ORDER)
            if key in patch or key not in result:
                continue
            value = []
        child = type_.child(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, list) and "merge" in child.patch_strategies:
            order = _list_in(patch, _ORDER + key) if _ORDER + key in patch else None
            result[key] = _merge_list(child, result.get(key), value, order)
        elif isinstance(value, dict):
            replacing = "replace" in child.patch_strategies
            result[key] = strategic_patch(child, None if replacing else result.get(key), value)
        elif key in patch:
            result[key] = value
    for key in patch:
        if key.startswith(_DELETE) and isinstance(result.get(name := key[len(_DELETE) :]), list):
            result[name] = [item for item in result[name] if item not in _list_in(patch, key)]
    return result


def _list_in(patch: Object, key: str) -> list[Any]:
    if not isinstance(patch[key], list):
        raise MalformedPatch(f"{key} must be a list")
    return list(patch[key])


def _identity(merge_key: str) -> Callable[[Any], Hashable]:
    def identify(item: Any) -> Hashable:
        if merge_key and not (isinstance(item, dict) and merge_key in item):
            raise MalformedPatch(f"map: {item} does not contain declared merge key: {merge_key}")
        value = item[merge_key] if merge_key else item
        if isinstance(value, dict | list):
            raise MalformedPatch(f"cannot merge a list by the value {value}")
        return cast(Hashable, value)

    return identify


def _merge_list(type_: Type, target: Any, patch: list[Any], order: list[Any] | None) -> list[Any]:
    identify = _identity(type_.patch_key)
    directives = [item.get(_DIRECTIVE) if isinstance(item, dict) else None for item in patch]
    if any(directive not in (None, "replace", "delete") for directive in directives):
        raise MalformedPatch("a list item's $patch must be replace or delete")
    edits = [item for item, directive in zip(patch, directives, strict=True) if not directive]
    if "replace" in directives:
        return edits
    deleted = {identify(item) for item, d in zip(patch, directives, strict=True) if d}
    # Two items may share a merge key, as ports do that differ in protocol. An edit finds the first.
    merged = [item for item in target or () if identify(item) not in deleted]
    places = {identify(item): index for index, item in reversed(list(enumerate(merged)))}
    original = dict(places)
    for edit in edits:
        index = places.setdefault(identify(edit), len(merged))
        if index == len(merged):
            merged.append(None)
        keyed = bool(type_.patch_key)
        merged[index] = strategic_patch(type_.child(""), merged[index], edit) if keyed else edit
    wanted = dict.fromkeys(map(identify, edits if order is None else order))
    return _arranged(merged, identify, {name: i for i, name in enumerate(wanted)}, original)


def _arranged(
    items: list[Any],
    identify: Callable[[Any], Hashable],
    wanted: dict[Hashable, int],
    original: dict[Hashable, int],
) -> list[Any]:
    """What the patch names comes in its order. Any other item stays ahead of those it preceded."""
    named = sorted((i for i in items if identify(i) in wanted), key=lambda i: wanted[identify(i)])
    others = [item for item in reversed(items) if identify(item) not in wanted]
    result = []
    for item in named:
        while others and original.get(identify(others[-1]), 0) < original.get(identify(item), -1):
            result.append(others.pop())
        result.append(item)
    return result + others[::-1]
