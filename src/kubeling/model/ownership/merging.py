"""Merges an applied configuration into an object, and takes out what its manager has let go of."""

from typing import Any

from kubeling.model.objects import same
from kubeling.model.ownership.sets import FieldSet, is_member, paths_in
from kubeling.model.ownership.structure import (
    Repeated,
    Unkeyed,
    is_divisible,
    keyed_items,
    part_type,
    parts_of,
)
from kubeling.model.schema.catalog import Type


def merge(type_: Type, live: Any, config: Any) -> Any:
    if same(live, config) or (config is None and parts_of(type_, live)):
        return live
    if not is_divisible(type_, config) or type(live) is not type(config):
        return config
    if isinstance(config, dict):
        return live | {k: merge(type_.child(k), live.get(k), v) for k, v in config.items()}
    present, wanted = parts_of(type_, live), parts_of(type_, config)
    # The configuration orders its own items. Each other one stays behind the item it followed.
    following: dict[str | None, list[Any]] = {None: []}
    shared = iter([step for step in wanted if step in present])
    anchor, awaited = None, next(shared, None)
    for step, item in keyed_items(type_, live):
        if step not in wanted:
            following.setdefault(anchor, []).append(item)
        elif step == awaited:
            anchor, awaited = step, next(shared, None)
    result = following[None]
    for step, item in wanted.items():
        result += [merge(part_type(type_, step), present.get(step), item), *following.get(step, ())]
    return result


def check_keys(type_: Type, config: Any, path: str = "") -> None:
    """Raises Unkeyed unless every item of a configuration can be told from its neighbours."""
    try:
        parts = parts_of(type_, config)
    except Unkeyed as error:
        raise Unkeyed(f"{path}: {error}") from None
    for step, part in parts.items():
        shown = next(paths_in({step: {}}))
        if isinstance(part, Repeated):
            raise Unkeyed(f"{path}: duplicate entries for key {shown}")
        check_keys(part_type(type_, step), part, path + shown)


def prune(type_: Type, value: Any, had: FieldSet, owned: FieldSet) -> Any:
    """Removes what the manager `had`, unless it is still `owned`, by that manager or another."""
    if not is_divisible(type_, value):
        return value
    named = isinstance(value, dict)
    kept = []
    for step, part in parts_of(type_, value).items() if named else keyed_items(type_, value):
        before, now = had.get(step), owned.get(step)
        if before is not None:
            # To own anything in a struct's field is to hold on to the field. Not so with an item.
            is_field = named and step[2:] in type_.fields
            if now is None if is_field else is_member(before) and not is_member(now):
                continue
            keys: FieldSet = {f"f:{name}": {} for name in type_.list_keys}
            part = prune(part_type(type_, step), part, before, keys | (now or {}))
        kept.append((step[2:], part))
    return dict(kept) if named else [part for _, part in kept]
