"""Objects in which one list or map is very long, for every list and map that the schema has."""

import copy
from itertools import pairwise

import yaml

from kubeling.machinery.schema.catalog import type_of
from tests.differential.comparison import SAMPLES

_EMPTY = {"struct": {}, "string": "", "int32": 0, "int64": 0, "list": [], "quantity": "0"}


def samples():
    """Valid objects of built-in kinds, each with its type."""
    for path in SAMPLES:
        for sample in filter(None, yaml.safe_load_all(path.read_text())):
            try:
                yield sample, type_of(sample["apiVersion"], sample["kind"])
            except KeyError:
                continue


def collections_in(type_, seen, path=()):
    """The path and type of each list and map, but of a struct's only once for the same `seen`."""
    if type_.form in ("list", "map"):
        yield path, type_
        yield from collections_in(type_.item, seen, (*path, 0 if type_.form == "list" else "a"))
    elif type_.form == "struct" and type_.name not in seen:
        seen.add(type_.name)
        for name, field in type_.fields.items():
            yield from collections_in(field.type, seen, (*path, name))


def empty_items(type_, count):
    item = _EMPTY.get(type_.item.form)
    return [item] * count if type_.form == "list" else {f"!{n}": item for n in range(count)}


def with_value(sample, path, value):
    result = parent = copy.deepcopy(sample)
    for step, following in pairwise(path):
        blank = [None] if following == 0 else {}
        parent[step] = (parent[step] if step == 0 else parent.get(step)) or blank
        parent = parent[step]
    parent[path[-1]] = value
    return result
