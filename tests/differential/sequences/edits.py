"""Random bodies, made from a sample by leaving parts out and spoiling others."""

import copy

from tests.differential.mutations import REMOVED, Mutation

_IDENTITY = [("apiVersion",), ("kind",), ("metadata",), ("metadata", "name")]
_SET_BY_SERVER = ("uid", "resourceVersion", "managedFields", "namespace", "creationTimestamp")
_QUANTITIES = ["1", "0.5", "1500m", "3.375M", "+7Gi", "1024Mi", "1.5Gi", "1e3", "012", "0.0001", 2]
_QUANTITIES += ["1Gi", "1073741824", "100m", "1e-1"]  # pairs that are one amount


def places(value, type_, path=()):
    """Each path in a value, with what lies there and its type, in an order that servers share."""
    if path[:1] == ("metadata",) and path[-1] in _SET_BY_SERVER and len(path) == 2:
        return
    if path and path not in _IDENTITY:
        yield path, value, type_
    if isinstance(value, dict):
        for name in sorted(value):
            yield from places(value[name], type_.child(name), (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from places(item, type_.child(""), (*path, index))


def excerpt(random, value, type_, share, keys=()):
    """About this share of the fields and items at each level. Items keep their keys."""
    if isinstance(value, dict) and not type_.atomic:
        names = [name for name in value if name in keys or random.random() < share]
        names = names or random.sample(list(value), min(len(value), 1))
        return {name: excerpt(random, value[name], type_.child(name), share) for name in names}
    if isinstance(value, list) and type_.list_type in ("map", "set"):
        items = [item for item in value if random.random() < share] or value[-1:]
        keys = (*type_.list_keys, type_.patch_key)
        return [excerpt(random, item, type_.child(""), max(share, 0.7), keys) for item in items]
    return value


def another(random, value, type_):
    """What might be written in a value's place."""
    chance = random.random()
    if chance < 0.15:
        return None
    if chance < 0.32 and value is not None:
        return type(value)()
    if chance < 0.35:
        return random.choice(["text", 7, True, {"a": "one"}, ["a"], {}, []])
    return _changed(random, value, type_)


def _changed(random, value, type_):
    if type_.form == "quantity":
        return random.choice(_QUANTITIES)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return random.choice([value + 1, value + 1, value + 2, float(value)])
    if isinstance(value, str):
        return random.choice(type_.enum or [f"{value}1", f"{value}2"])
    if isinstance(value, list) and value:
        return _rearranged(random, value, type_)
    if isinstance(value, dict) and value:
        name = random.choice(sorted(value))
        added = type_.form != "struct" or type_.item or random.random() < 0.1
        changed = _changed(random, value[name], type_.child(name))
        return value | {f"{name}2" if added else name: changed}
    return value


def _rearranged(random, items, type_):
    """Shuffled, or with one more item, whose key is either new or repeated."""
    items, item = list(items), random.choice(items)
    how = random.choice(["shuffled", "new", "new", "repeated"])
    if how == "shuffled":
        random.shuffle(items)
        return items
    keys = [key for key in type_.list_keys[:1] if isinstance(item, dict) and key in item]
    if how == "new" and keys:
        item = item | {keys[0]: _changed(random, item[keys[0]], type_.child("").child(keys[0]))}
    elif keys:
        item = _changed(random, item, type_.child("")) | {keys[0]: item[keys[0]]}
    elif how == "new":
        item = _changed(random, item, type_.child(""))
    items.insert(random.randint(0, len(items)), item)
    return items


def mutation(random, obj, type_):
    """One edit, somewhere in the object. Maps and lists are chosen as often as what they hold."""
    everywhere = list(places(obj, type_))
    containers = [place for place in everywhere if isinstance(place[1], dict | list)]
    if not everywhere:
        return Mutation((), "as it is", None)
    path, value, type_ = random.choice(random.choice([everywhere, containers or everywhere]))
    if random.random() < 0.2:
        return Mutation(path, "removed", REMOVED)
    return Mutation(path, "changed", copy.deepcopy(another(random, value, type_)))


def spoilt(random, obj, type_):
    for _ in range(random.choice([0, 1, 1, 2, 3])):
        obj = mutation(random, obj, type_).applied_to(obj)
    return obj


def with_directives(random, patch, sample, type_):
    """A strategic patch with directives strewn in, where they belong and sometimes elsewhere."""
    if isinstance(patch, list):
        item = sample[0] if isinstance(sample, list) and sample else None
        return [with_directives(random, each, item, type_.child("")) for each in patch]
    if not isinstance(patch, dict):
        return patch
    sample = sample if isinstance(sample, dict) else {}
    result = {
        name: with_directives(random, value, sample.get(name), type_.child(name))
        for name, value in patch.items()
    }
    for name, items in sample.items():
        merged = "merge" in type_.child(name).patch_strategies
        if isinstance(items, list) and items and random.random() < (0.25 if merged else 0.02):
            result |= _list_directive(random, name, result.get(name), items, type_.child(name))
    chance = random.random()
    if chance < 0.04:
        result["$patch"] = random.choice(["replace"] * 5 + ["delete"] * 4 + ["merge"])
    elif chance < 0.07:
        names = sorted({*patch, *(name for name in sample if random.random() < 0.7)})
        result["$retainKeys"] = names[random.random() < 0.1 :]
    return result


def _list_directive(random, name, edits, items, type_):
    key = type_.patch_key
    edits = edits if isinstance(edits, list) else []

    def identity(item):
        return {key: item[key]} if isinstance(item, dict) and key in item else item

    how = random.choice(["order", "order", "delete", "delete", "replace"])
    if how == "order":
        order = [identity(item) for item in edits if random.random() < 0.95]
        for item in map(identity, items):
            if item not in order and random.random() < 0.7:
                order.insert(random.randint(0, len(order)), item)
        return {f"$setElementOrder/{name}": order}
    victim = identity(random.choice(items))
    if not isinstance(victim, dict):
        # If a patch both adds and deletes a value, Kubernetes picks one of the two at random.
        return {} if victim in edits else {f"$deleteFromPrimitiveList/{name}": [victim]}
    marker = victim | {"$patch": "delete"} if how == "delete" else {"$patch": "replace"}
    position = random.randint(0, len(edits))
    return {name: [*edits[:position], marker, *edits[position:]]}


def json_operations(random, stored, sample, type_):
    """About paths of the stored object, and about those of the sample, which it may lack."""
    operations = []
    for _ in range(random.choice([1, 1, 2, 3])):
        known = list(places(random.choice([stored, stored, sample]), type_))
        path, value, value_type = random.choice(known or list(places(sample, type_)))
        verb = random.choice(["add", "add", "replace", "replace", "remove", "test", "copy", "move"])
        operation = {"op": verb, "path": _pointer(path)}
        if verb in ("copy", "move"):
            alike = [other for other, _, its_type in known if its_type.form == value_type.form]
            operation["from"] = _pointer(random.choice(alike or [path]))
        elif verb != "remove":
            unchanged = random.random() < (0.8 if verb == "test" else 0.3)
            operation["value"] = value if unchanged else another(random, value, value_type)
        if isinstance(path[-1], int) and random.random() < 0.3:
            operation["path"] = _pointer((*path[:-1], random.choice(["-", -1, path[-1] + 1])))
        operations.append(operation)
    return operations


def _pointer(path):
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
