"""Defaults, warnings and validation all run on objects from which anything may be missing."""

from random import Random

import pytest

from kubeling.machinery.release import Release
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.kind import Request, View
from kubeling.registry.validation.checks import Field

KINDS = [
    kind
    for kind in Catalog(BUILT_IN)
    if kind.resource.group in ("", "events.k8s.io") and "update" in kind.verbs
]
ROUNDS = 150
SCALARS = {
    "string": ["", "a", "a", "/", "Always", "windows", "cpu", "storage", "hugepages-0", "1.1.1.1"],
    "bool": [True, False],
    "int32": [0, 1, -1],
    "int64": [0, 1, -1],
    "quantity": ["0", "1", "-1", "1n"],
    "bytes": ["", "YQ=="],
}


def sparse(type_, random, depth=0):
    if type_.form == "struct":
        share = 0.9 if depth == 0 else max(0.2, 2.5 / max(len(type_.fields), 1))
        chosen = [field for field in type_.fields.values() if random.random() < share]
        return {field.name: sparse(field.type, random, depth + 1) for field in chosen}
    if type_.form in ("list", "map"):
        items = [sparse(type_.item, random, depth) for _ in range(random.randrange(3))]
        return (
            items if type_.form == "list" else {random.choice(SCALARS["string"]): i for i in items}
        )
    return random.choice([*type_.enum, *SCALARS.get(type_.form, [None])])


def arbitrary(kind, random):
    body = sparse(kind.schema, random) | kind.resource.type_meta
    body["metadata"] = {"name": "a", "creationTimestamp": "2025-01-01T00:00:00Z"}
    return kind.with_defaults(kind.decode(body, None)[0], None)


def written(kind, obj, old):
    obj = kind.decode(kind.prepare(obj, old, Request(kind, Release(), name="a")), None)[0]
    kind.validate(root := Field(obj, old) if old else Field(obj))
    return obj, root.found


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.resource.qualified)
def test_whatever_is_missing_the_answer_is_a_list_of_problems(kind):
    random = Random(0)
    views = [view for view in kind.subresources if isinstance(view, View) and not view.body]
    for _ in range(ROUNDS):
        old, problems = written(kind, arbitrary(kind, random), None)
        problems += written(kind, arbitrary(kind, random), old)[1]
        for view in views:
            absorbed = view.absorb(arbitrary(kind, random), old)
            prepared = view.prepare(absorbed, old, Request(kind, Release(), name="a"))
            absorbed = kind.decode(prepared, None)[0]
            view.validate(Field(absorbed, old, problems))
        assert all(problem.path and problem.message for problem in problems)
