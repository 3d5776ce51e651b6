"""An object or a list in the form that the client asked for: as it is, or as a table."""

from collections.abc import Sequence

from kubeling.apiserver.call import Call
from kubeling.apiserver.replies import negotiate
from kubeling.model.errors import BadRequest
from kubeling.model.objects import Object, filled
from kubeling.registry.columns import Column
from kubeling.registry.kind import Kind
from kubeling.registry.reading import Page


class Presenter:
    def __init__(self, call: Call, kind: Kind) -> None:
        self.form = negotiate(call.http.header("accept"))
        self._kind = kind
        self._clock = call.registry.clock
        self._include = call.http.parameter("includeObject") or "Metadata"
        if self.form.as_kind == "Table" and self._include not in ("None", "Metadata", "Object"):
            raise BadRequest(f'unrecognized includeObject value: "{self._include}"')

    def one(self, obj: Object, *, headings: bool = True) -> Object:
        if not self.form.as_kind or obj["kind"] == "Status":
            return obj
        meta = filled({}, resourceVersion=obj["metadata"].get("resourceVersion"))
        return self._table([obj], meta, headings)

    def many(self, page: Page) -> Object:
        meta = filled(
            {"resourceVersion": str(page.revision)},
            **{"continue": page.continue_token or None, "remainingItemCount": page.remaining},
        )
        if self.form.as_kind:
            return self._table(page.items, meta, headings=True)
        kind = self._kind
        items = list(map(_untyped, page.items)) if kind.built_in else page.items
        type_meta = {"kind": kind.list_kind, "apiVersion": kind.resource.api_version}
        return type_meta | {"metadata": meta, "items": items}

    def _table(self, objects: Sequence[Object], meta: Object, headings: bool) -> Object:
        now, columns = self._clock.now(), self._kind.columns
        return {
            "kind": "Table",
            "apiVersion": self.form.as_version,
            "metadata": meta,
            "columnDefinitions": list(map(_heading, columns)) if headings else None,
            "rows": [
                {"cells": [column.cell(obj, now) for column in columns], "object": self._row(obj)}
                for obj in objects
            ],
        }

    def _row(self, obj: Object) -> Object | None:
        if self._include == "Metadata":
            type_meta = {"kind": "PartialObjectMetadata", "apiVersion": self.form.as_version}
            return type_meta | {"metadata": obj["metadata"]}
        return obj if self._include == "Object" else None


def _untyped(obj: Object) -> Object:
    item = obj.copy()
    del item["kind"], item["apiVersion"]
    return item


def _heading(column: Column) -> Object:
    return {
        "name": column.name,
        "type": column.type,
        "format": column.format,
        "description": column.description,
        "priority": int(column.wide),
    }
