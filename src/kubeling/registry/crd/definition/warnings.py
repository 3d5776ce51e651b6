"""Warns of each `format` in a definition that Kubernetes does not know.

Such a format is accepted and checks nothing, so `format: e-mail-address` would fail silently. An
update is warned only of those that it adds.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import Object, dig
from kubeling.registry.crd.formats import format_test


def format_warnings(definition: Object, old: Object | None) -> list[str]:
    if old and old["spec"] is definition["spec"]:
        return []
    known = set(_unrecognized(old)) if old else ()
    found = dict.fromkeys(_unrecognized(definition))
    return [f'unrecognized format "{name}"' for name in found if name not in known]


def _unrecognized(definition: Object) -> Iterator[str]:
    versions = definition["spec"]["versions"] or ()
    pending = [dig(version, "schema", "openAPIV3Schema") for version in versions]
    for schema in pending:
        if not isinstance(schema, dict):
            continue
        has_format = schema.get("type") == "string" and "format" in schema
        if has_format and not format_test(schema["format"]):
            yield schema["format"]
        pending += schema.get("properties", {}).values()
        pending += (schema.get(name) for name in ("items", "additionalProperties", "not"))
        pending += (each for name in ("allOf", "anyOf", "oneOf") for each in schema.get(name, ()))
