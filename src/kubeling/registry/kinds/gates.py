"""Fields behind feature gates that are off by default. They are accepted, and then dropped."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from kubeling.machinery.objects import Object, updated
from kubeling.machinery.schema.catalog import type_of
from kubeling.machinery.schema.defaulting import Default, Defaulter
from kubeling.registry.rest.kind import View


class DisabledFields:
    def __init__(self, fields_by_type: Mapping[str, Sequence[str]]) -> None:
        self._walker = Defaulter({name: _without(each) for name, each in fields_by_type.items()})

    def drop(self, obj: Object, old: Object | None, _request: object = None) -> Object:
        """Can serve as a kind's `prepare`."""
        result: Object = self._walker.apply(type_of(obj["apiVersion"], obj["kind"]), obj, old)
        return result

    def dropped_from(self, view: View) -> View:
        return replace(view, absorb=lambda body, old: self.drop(view.absorb(body, old), old))


def _without(fields: Sequence[str]) -> Default:
    removals = dict.fromkeys(fields)
    return lambda struct: updated(struct, removals) if removals.keys() & struct.keys() else struct
