"""Merges an applied configuration into an object. Nothing is removed here: see `pruning`.

Upstream: `TypedValue.Merge`, in the library sigs.k8s.io/structured-merge-diff.
"""

from collections import deque
from typing import Any

from kubeling.machinery.managed_fields import structure
from kubeling.machinery.objects import same
from kubeling.machinery.schema.catalog import SchemaType


def merge(type_: SchemaType, live: Any, config: Any) -> Any:
    """The live value, with all that the configuration sets laid over it."""
    if same(live, config) or (config is None and structure.parts_of(type_, live)):
        return live
    if not structure.is_divisible(type_, config) or type(live) is not type(config):
        return config
    if isinstance(config, dict):
        return live | {k: merge(type_.child(k), live.get(k), v) for k, v in config.items()}
    return _merge_items(type_, live, config)


def _merge_items(type_: SchemaType, live: list[Any], config: list[Any]) -> list[Any]:
    """The configuration orders its own items. Each other one stays behind the item it followed."""
    present = structure.parts_of(type_, live)
    wanted = {
        step: merge(structure.part_type(type_, step), present.get(step), item)
        for step, item in structure.keyed_items(type_, config)
    }
    unplaced = deque(wanted)
    shared = deque(step for step in wanted if step in present)
    result = []
    for step, item in structure.keyed_items(type_, live):
        if step not in wanted:
            result.append(item)
        elif shared and step == shared[0]:
            while unplaced[0] != step:
                result.append(wanted[unplaced.popleft()])
            result.append(wanted[unplaced.popleft()])
            shared.popleft()
        elif unplaced and not shared:
            # A repeated key, whose items have become one. A new item takes the place.
            result.append(wanted[unplaced.popleft()])
    return result + [wanted[step] for step in unplaced]
