"""Strategic merge patch: a merge patch in which the schema says how lists are merged.

A merge patch can only replace a list. This format, which `kubectl apply`, `edit` and `patch` send,
merges the items of lists such as `containers` by a key, and has directives for the rest:

    $patch: replace | delete           on a map, or as an item of a list
    $retainKeys: [...]                 the only fields that a map keeps
    $setElementOrder/NAME: [...]       the order of a list's items
    $deleteFromPrimitiveList/NAME: []  values to take out of a list

Only what both sides have is merged. A list that the object lacks, a new item and a replaced map
are stored as they were sent. That matters because merge keys are not unique: 53/UDP and 53/TCP have
the same one, and merging such a list into nothing would leave a single port.

Upstream: `StrategicMergePatch`, in staging/src/k8s.io/apimachinery/pkg/util/strategicpatch.
"""

from collections.abc import Hashable, Iterable
from typing import Any

from kubeling.machinery.encoding.json_text import count_values
from kubeling.machinery.objects import Object, canonical
from kubeling.machinery.patch import MalformedPatch, PatchFailed, UnmergeablePatch
from kubeling.machinery.patch.merge import without_nulls
from kubeling.machinery.schema.catalog import SchemaType

_DIRECTIVE, _RETAIN = "$patch", "$retainKeys"
_ORDER, _DELETE = "$setElementOrder/", "$deleteFromPrimitiveList/"
_MOST_PASSES = 10
"""How often a list may be walked. Many edits of one item would otherwise take quadratic time."""

_Ranks = dict[Hashable, int]
"""Where in a list each merge key first occurs."""


def strategic_patch(type_: SchemaType, target: Object, patch: Object) -> Object:
    if _DIRECTIVE in patch:
        return _replaced_or_emptied(patch)
    result = _retained(target, patch)
    for key, value in patch.items():
        if key.startswith(_ORDER):
            _patch_list_in_order(type_, result, patch, key.removeprefix(_ORDER))
        elif key != _RETAIN and not key.startswith(_DELETE) and _ORDER + key not in patch:
            _patch_field(type_, result, key, value)
    for key, value in patch.items():
        if key.startswith(_DELETE):
            _delete_values(type_, result, key.removeprefix(_DELETE), value)
    return result


def _replaced_or_emptied(patch: Object) -> Object:
    if patch[_DIRECTIVE] == "replace":
        return {key: value for key, value in patch.items() if key != _DIRECTIVE}
    if patch[_DIRECTIVE] == "delete":
        return {}
    raise _unknown_directive(patch)


def _retained(target: Object, patch: Object) -> Object:
    """A copy of the target, with only the fields that `$retainKeys` allows."""
    if _RETAIN not in patch:
        return dict(target)
    if not isinstance(patch[_RETAIN], list):
        raise MalformedPatch("invalid patch format of retainKeys")
    retained = {name for name in patch[_RETAIN] if isinstance(name, str)} | {_RETAIN}
    for key, value in patch.items():
        if value is not None and key not in retained and not key.startswith((_ORDER, _DELETE)):
            raise MalformedPatch("invalid patch format of retainKeys")
    return {key: value for key, value in target.items() if key in retained}


def _patch_field(type_: SchemaType, result: Object, name: str, value: Any) -> None:
    current = result.get(name)
    if value is None:
        result.pop(name, None)
    elif isinstance(value, dict) and isinstance(current, dict):
        child = _field_type(type_, name)
        replaces = "replace" in child.patch_strategies
        result[name] = value if replaces else strategic_patch(child, current, value)
    elif isinstance(value, list) and isinstance(current, list):
        result[name] = _patched_list(_field_type(type_, name), current, value)
    elif _has_directive(value := without_nulls(value)):
        result.pop(name, None)
    else:
        result[name] = _without_directives(value)


def _field_type(type_: SchemaType, name: str) -> SchemaType:
    if name not in type_.fields and type_.form in ("struct", "any"):
        struct = type_.name.rpartition(".")[2] or "RawExtension"
        raise UnmergeablePatch(
            f'unable to find api field in struct {struct} for the json field "{name}"'
        )
    return type_.child(name)


def _has_directive(value: Any) -> bool:
    return isinstance(value, dict) and _DIRECTIVE in value


def _without_directives(value: Any) -> Any:
    """In a new value a directive has nothing to act on, and the map that holds it is dropped."""
    if isinstance(value, dict):
        return {k: _without_directives(v) for k, v in value.items() if not _has_directive(v)}
    if isinstance(value, list):
        return [_without_directives(item) for item in value if not _has_directive(item)]
    return value


def _delete_values(type_: SchemaType, result: Object, name: str, unwanted: Any) -> None:
    current = result.get(name)
    if unwanted is None:
        result.pop(name, None)
    elif isinstance(current, list) and isinstance(unwanted, list) and (current or unwanted):
        if _item_class(current, unwanted) is dict:
            result[name] = _merged_list(_field_type(type_, name), current, unwanted)
        else:
            result[name] = _except(current, "", unwanted)


def _patched_list(type_: SchemaType, target: list[Any], patch: list[Any]) -> list[Any]:
    merges = "merge" in type_.patch_strategies and (target or patch)
    return _merged_list(type_, target, patch) if merges else patch


def _merged_list(type_: SchemaType, target: list[Any], patch: list[Any]) -> list[Any]:
    key = type_.patch_key
    if _item_class(target, patch) is not dict:
        distinct = list(dict.fromkeys([*target, *patch]))
        return _arranged(distinct, key, _ranks(patch, key), _ranks(target, key))
    if not key:
        raise _no_merge_key(type_)
    for item in filter(_has_directive, patch):
        if item[_DIRECTIVE] not in ("replace", "delete"):
            raise _unknown_directive(item)
    merged = _survivors(target, patch, key)
    edits = [item for item in patch if not _has_directive(item)]
    if _replaces(patch):
        return _arranged(edits, key, {}, _ranks(edits, key))
    before = _ranks(merged, key)
    places = dict(before)  # of two items with one key, an edit finds the first
    wanted = _ranks(edits, key)
    has_repeats = len(wanted) < len(edits)
    budget = _MOST_PASSES * count_values([merged, edits]) if has_repeats else 0
    for edit in edits:
        index = places.setdefault(_identity(edit, key), len(merged))
        if index == len(merged):
            merged.append(edit)
            continue
        if has_repeats and (budget := budget - count_values(merged[index])) < 0:
            raise PatchFailed(f"too many items of one list have the same {key}")
        merged[index] = strategic_patch(type_.child(""), merged[index], edit)
    return _arranged(merged, key, wanted, before)


def _replaces(patch: list[Any]) -> bool:
    return any(item[_DIRECTIVE] == "replace" for item in filter(_has_directive, patch))


def _survivors(target: list[Any], patch: list[Any], key: str) -> list[Any]:
    """The items that no `$patch: delete` removes."""
    deletions = [item for item in filter(_has_directive, patch) if item[_DIRECTIVE] == "delete"]
    return _except(target, key, deletions) if deletions else list(target)


def _except(items: list[Any], key: str, unwanted: list[Any]) -> list[Any]:
    identities = _ranks(unwanted, key)
    return [item for item in items if _identity(item, key) not in identities]


def _patch_list_in_order(type_: SchemaType, result: Object, patch: Object, name: str) -> None:
    order, target, edits = patch[_ORDER + name], result.get(name, []), patch.get(name, [])
    for given in (order, target, edits):
        if not isinstance(given, list):
            raise UnmergeablePatch(f"expected a []interface {{}}, but received {_as_go(given)}")
    type_ = _field_type(type_, name)
    key = type_.patch_key
    _check_order(edits, order, key)
    if name not in patch and name not in result:
        return
    if name not in result:
        merged = _without_directives(edits)
    else:
        merged = _patched_list(type_, target, edits) if name in patch else target
    if _item_class(target, edits) is dict and not key:
        raise _no_merge_key(type_)
    # Kubernetes deletes in place, so an item that takes over a freed slot counts as an old one.
    slots = _survivors(target, edits, key) if key else target
    if key and not _replaces(edits):
        slots += _except([item for item in edits if not _has_directive(item)], key, slots)
    result[name] = _arranged(merged, key, _ranks(order, key), _ranks(slots[: len(target)], key))


def _check_order(edits: list[Any], order: list[Any], key: str) -> None:
    """The patch's own items must all occur in the order, and in the same sequence."""
    if not order:
        return
    remaining = (_identity(item, key) for item in order)
    if not all(_identity(edit, key) in remaining for edit in edits if not _has_directive(edit)):
        raise UnmergeablePatch(
            f"The order in patch list:\n{_as_go(edits)}\n"
            f" doesn't match $setElementOrder list:\n{_as_go(order)}\n"
        )


def _arranged(items: list[Any], key: str, wanted: _Ranks, before: _Ranks) -> list[Any]:
    """What the patch names comes in its order. Any other item stays ahead of those it preceded."""

    def former_place(item: Any, if_new: int) -> int:
        return before.get(_identity(item, key), if_new)

    last = len(items) + max(before.values(), default=0)
    named = [item for item in items if _identity(item, key) in wanted]
    named.sort(key=lambda item: wanted[_identity(item, key)])
    others = [item for item in items if _identity(item, key) not in wanted]
    others.sort(key=lambda item: former_place(item, if_new=last))
    others.reverse()
    result = []
    for item in named:
        while others and former_place(others[-1], if_new=last) < former_place(item, if_new=-1):
            result.append(others.pop())
        result.append(item)
    return result + others[::-1]


def _ranks(items: Iterable[Any], key: str) -> _Ranks:
    ranks: _Ranks = {}
    for index, item in enumerate(items):
        ranks.setdefault(_identity(item, key), index)
    return ranks


def _identity(item: Any, key: str) -> Hashable:
    """What tells an item from the others: its merge key, or the whole of a scalar."""
    if key and not (isinstance(item, dict) and key in item):
        raise UnmergeablePatch(f"map: {_as_go(item)} does not contain declared merge key: {key}")
    value = item[key] if key else item
    return value if isinstance(value, str) else canonical(value)


def _item_class(target: list[Any], patch: list[Any]) -> type:
    """The one Python type that all items of both lists must have."""
    classes = list(dict.fromkeys(map(type, [*target, *patch])))
    if classes[:1] == [list]:
        raise PatchFailed("lists of lists are not supported")
    if not classes:
        raise UnmergeablePatch("no elements in any of the given slices")
    if len(classes) > 1:
        raise UnmergeablePatch(f"list element types are not identical: {_as_go([target, patch])}")
    return classes[0]


def _no_merge_key(type_: SchemaType) -> UnmergeablePatch:
    item = type_.child("").name.rpartition(".")[2]
    return UnmergeablePatch(f"cannot merge lists without merge key for {item}")


def _unknown_directive(holder: Object) -> UnmergeablePatch:
    directive = _as_go(holder[_DIRECTIVE])
    return UnmergeablePatch(f"unknown patch type: {directive} in map: {_as_go(holder)}")


def _as_go(value: Any) -> str:
    """As Go's `%v` prints it."""
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_as_go(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(_as_go, value))}]"
    if value is None:
        return "<nil>"
    return value if isinstance(value, str) else canonical(value).decode()
