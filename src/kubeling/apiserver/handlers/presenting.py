"""An object or a list in the form that the client asked for: whole, as metadata, or as a table.

Upstream: transformResponseObject, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers/response.go.
"""

from collections.abc import Sequence

from kubeling.apiserver.call import Call
from kubeling.apiserver.replies import negotiate
from kubeling.machinery.errors import BadRequest, NotAcceptable
from kubeling.machinery.objects import Object, filled
from kubeling.registry.rest.columns import Column
from kubeling.registry.rest.kind import Kind
from kubeling.registry.rest.reading import Page
from kubeling.registry.rest.special_kinds import AnsweringKind


class Presenter:
    """Made before the verb runs, so that a form we cannot give is refused before any write."""

    def __init__(self, call: Call, kind: Kind) -> None:
        # What is never stored, such as a review, has no metadata to make a table of.
        transforms = not isinstance(kind, AnsweringKind)
        accept = call.http.header("accept")
        self.form = negotiate(accept, transforms=transforms, protobuf=kind.built_in)
        self._kind = kind
        self._redact = call.redact
        self.reshapes = bool(self.form.as_kind or call.redact)
        """Whether an object is sent otherwise than whole."""
        self._clock = call.registry.clock
        self._include = call.http.parameter("includeObject") or "Metadata"
        if self.form.as_kind == "Table" and self._include not in ("None", "Metadata", "Object"):
            raise BadRequest(
                f"Unable to convert to Table as requested: includeObject: Invalid value: "
                f"\"{self._include}\": must be 'Metadata', 'Object', 'None', or empty"
            )
        is_list = call.attributes.verb in ("list", "deletecollection")
        if self.form.as_kind == ("PartialObjectMetadata" + ("" if is_list else "List")):
            why = f"the requested object is {'a list' if is_list else 'not a list'}"
            raise NotAcceptable(f"you requested {self.form.as_kind}, but {why}")

    def one(self, obj: Object, *, headings: bool = True) -> Object:
        """Shapes one object. A watch sends the `headings` of a table with its first event only."""
        obj = self._redact(obj) if self._redact else obj
        if not self.form.as_kind or obj["kind"] == "Status":
            return obj
        if self.form.as_kind != "Table":
            return self._partial(obj)
        meta = filled({}, resourceVersion=obj["metadata"].get("resourceVersion"))
        rows = [obj] if "name" in obj["metadata"] else []  # a bookmark has no row
        return self._table(rows, meta, headings)

    def many(self, page: Page) -> Object:
        if self._redact:
            page = page._replace(items=list(map(self._redact, page.items)))
        paging = {"continue": page.continue_token or None, "remainingItemCount": page.remaining}
        meta = filled({"resourceVersion": str(page.revision)}, **paging)
        if self.form.as_kind == "Table":
            return self._table(page.items, meta, headings=True)
        if self.form.as_kind:
            type_meta = {"kind": self.form.as_kind, "apiVersion": self.form.as_version}
            items = [self._partial(obj) for obj in page.items]
            return type_meta | {"metadata": meta, "items": items or None}
        kind = self._kind
        type_meta = {"kind": kind.list_kind, "apiVersion": kind.resource.api_version}
        if kind.built_in:
            return type_meta | {"metadata": meta, "items": list(map(_untyped, page.items))}
        return type_meta | {"metadata": {"continue": ""} | meta, "items": page.items}

    def _partial(self, obj: Object) -> Object:
        type_meta = {"kind": "PartialObjectMetadata", "apiVersion": self.form.as_version}
        return type_meta | {"metadata": obj["metadata"]}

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
            return self._partial(obj)
        return obj if self._include == "Object" else None


def _untyped(obj: Object) -> Object:
    """The items of a built-in kind's list carry no `kind` and `apiVersion`."""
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
