"""Sets of fields, held in their wire form (FieldsV1), so that none is ever parsed or encoded.

A set is a tree of dicts. This one holds a pod's container `web` and that container's image:

    {"f:spec": {"f:containers": {'k:{"name":"web"}': {".": {}, "f:image": {}}}}}

A step is `f:NAME` for a field, `k:{...}` for the list item with those keys, and `v:VALUE` for a
member of a set. A node is in the set if it has no children, or has ".". So `{}` cannot be the empty
set, and None stands for that.

Upstream: `fieldpath.Set`, in the library sigs.k8s.io/structured-merge-diff.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap, zip_longest
from typing import Any

FieldSet = dict[str, Any]

LEAF: FieldSet = {}
SELF = "."


def is_member(node: FieldSet | None) -> bool:
    """Whether the field at this node is itself in the set, and not just fields below it."""
    return node is not None and (not node or SELF in node)


def node_of(children: FieldSet, member: bool) -> FieldSet | None:
    """The node with these children, which is itself in the set if `member` says so."""
    if not children:
        return LEAF if member else None
    return {SELF: LEAF, **children} if member else children


def union(left: FieldSet | None, right: FieldSet | None) -> FieldSet | None:
    if left is None or right is None or left is right:
        return right if left is None else left
    children = {step: child for step, child in left.items() if step != SELF}
    for step, child in right.items():
        if step != SELF:
            children[step] = union(children.get(step), child)
    return _or_same(node_of(children, is_member(left) or is_member(right)), left)


def difference(left: FieldSet | None, right: FieldSet | None) -> FieldSet | None:
    if left is None or right is None:
        return left
    member = is_member(left) and not is_member(right)
    if member == is_member(left) and left.keys().isdisjoint(right):
        return left
    children = dict(left)
    children.pop(SELF, None)
    for step in children.keys() & right.keys():
        if (rest := difference(children[step], right[step])) is None:
            del children[step]
        else:
            children[step] = rest
    return _or_same(node_of(children, member), left)


def union_of(sets: Iterable[FieldSet | None]) -> FieldSet | None:
    """Joins them in pairs, so that many small sets do not each cost a copy of all the others."""
    remaining = list(sets)
    while len(remaining) > 1:
        remaining = list(starmap(union, zip_longest(remaining[::2], remaining[1::2])))
    return remaining[0] if remaining else None


def only(path: Sequence[str]) -> FieldSet:
    """The set of one field, given by the names that lead to it."""
    return {f"f:{path[0]}": only(path[1:])} if path else LEAF


def intersection(left: FieldSet | None, right: FieldSet | None) -> FieldSet | None:
    return difference(left, difference(left, right))


def without_subtrees(fields: FieldSet | None, paths: Iterable[str]) -> FieldSet | None:
    """The set without anything at or below some dotted paths, such as `metadata.labels`."""
    for path in paths:
        fields = _without(fields, _steps(path))
    return fields


@cache
def _steps(path: str) -> list[str]:
    return [f"f:{name}" for name in path.split(".")]


def paths_in(fields: FieldSet, above: str = "") -> Iterator[str]:
    """Yields each field as messages spell it: `.spec.containers[name="web"].image`."""
    for step, child in sorted(fields.items(), key=lambda each: (not is_member(each[1]), each[0])):
        if step != SELF:
            path = above + shown(step)
            yield from [path] if is_member(child) else []
            yield from paths_in(child, path)


def is_well_formed(fields: Any) -> bool:
    """Whether a value that a client has sent as `fieldsV1` is a set of fields."""
    return isinstance(fields, dict) and all(
        (step == SELF or _is_step(step)) and is_well_formed(child) for step, child in fields.items()
    )


def _is_step(step: str) -> bool:
    if step.startswith("f:"):
        return True
    try:
        value = json.loads(step[2:])
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) if step.startswith("k:") else step.startswith(("v:", "i:"))


def _or_same(result: FieldSet | None, given: FieldSet) -> FieldSet | None:
    """Keeps an unchanged tree shared. Its unchanged branches already are, so this is cheap."""
    return given if result == given else result


def _without(fields: FieldSet | None, steps: list[str]) -> FieldSet | None:
    if not steps:
        return None
    if not fields or steps[0] not in fields:
        return fields
    rest = {**fields, steps[0]: _without(fields[steps[0]], steps[1:])}
    return node_of({s: c for s, c in rest.items() if c is not None and s != SELF}, SELF in fields)


def shown(step: str) -> str:
    """One step of a path in an error message."""
    text = step[2:]
    if step.startswith("k:"):
        pairs = json.loads(text).items()
        return f"[{','.join(f'{k}={json.dumps(v, ensure_ascii=False)}' for k, v in pairs)}]"
    return {"f": f".{text}", "v": f"[={text}]"}.get(step[0], f"[{text}]")
