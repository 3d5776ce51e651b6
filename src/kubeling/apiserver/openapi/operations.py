"""The paths of a kind and the operations on each, before they are written in either dialect."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kubeling.apiserver.bodies import JSON, YAML
from kubeling.apiserver.openapi.schemas import GVK, Schemas, gvk_of
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import group_version_path
from kubeling.machinery.schema.catalog import type_of
from kubeling.registry.rest.kind import Kind, StreamSubresource
from kubeling.registry.rest.patching import patch_types

Parameters = dict[str, str]
"""The type of each, by name."""

_WRITE = dict.fromkeys(("dryRun", "fieldManager", "fieldValidation"), "string")
_SELECT = {
    "continue": "string",
    "fieldSelector": "string",
    "labelSelector": "string",
    "limit": "integer",
    "resourceVersion": "string",
    "resourceVersionMatch": "string",
    "sendInitialEvents": "boolean",
    "timeoutSeconds": "integer",
}
_LIST = _SELECT | {"allowWatchBookmarks": "boolean", "watch": "boolean"}
_DELETE = {
    "dryRun": "string",
    "gracePeriodSeconds": "integer",
    "ignoreStoreReadErrorWithClusterBreakingPotential": "boolean",
    "orphanDependents": "boolean",
    "propagationPolicy": "string",
}


class _Shape(NamedTuple):
    """What a verb looks like in OpenAPI. `word` begins the operationId, as in `readCoreV1Node`."""

    method: str
    action: str
    word: str
    parameters: Parameters
    codes: tuple[int, ...] = (200,)


_SHAPES = {
    "get": _Shape("get", "get", "read", {}),
    "list": _Shape("get", "list", "list", _LIST),
    "watch": _Shape("get", "watch", "watch", _LIST),
    "watchlist": _Shape("get", "watchlist", "watch", _LIST),
    "create": _Shape("post", "post", "create", _WRITE, (200, 201, 202)),
    "update": _Shape("put", "put", "replace", _WRITE, (200, 201)),
    "patch": _Shape("patch", "patch", "patch", _WRITE | {"force": "boolean"}, (200, 201)),
    "delete": _Shape("delete", "delete", "delete", _DELETE, (200, 202)),
    "deletecollection": _Shape("delete", "deletecollection", "delete", _SELECT | _DELETE),
}


class Operation(NamedTuple):
    """One method on one path."""

    path: str
    method: str
    facts: Object
    """What both dialects write alike."""
    parameters: Parameters
    result: Object
    codes: tuple[int, ...] = (200,)
    produces: tuple[str, ...] = (JSON, YAML)
    body: Object | None = None
    consumes: tuple[str, ...] = ("*/*",)

    @property
    def body_requirement(self) -> Object:
        return {} if self.method == "delete" else {"required": True}


def paths_of(
    kinds: Iterable[Kind],
    schemas: Schemas,
    write: Callable[[Operation], Object],
    parameter: Callable[[str, str], Object],
) -> Object:
    """The `paths` of a document, given how its dialect writes an operation and a parameter."""
    paths: Object = {}
    for kind in kinds:
        for operation in _Operations(kind, schemas):
            if operation.path not in paths:
                names = sorted(re.findall(r"\{(\w+)\}", operation.path))
                shared = [parameter(n, "string") | {"in": "path", "required": True} for n in names]
                paths[operation.path] = {"parameters": [*shared, parameter("pretty", "string")]}
            paths[operation.path][operation.method] = write(operation)
    return paths


class _Operations:
    def __init__(self, kind: Kind, schemas: Schemas) -> None:
        resource = kind.resource
        self._kind, self._schemas = kind, schemas
        self._root = group_version_path(resource.api_version)
        group = resource.group.removesuffix(".k8s.io") if kind.built_in else resource.group
        first, *rest = re.split("[.-]", group or "core")
        self._tag = f"{first}{''.join(map(str.capitalize, rest))}_{resource.version}"
        self._prefix = "".join(map(str.capitalize, (first, *rest, resource.version)))
        self._subject = f"{'Namespaced' if resource.namespaced else ''}{resource.kind}"

    def __iter__(self) -> Iterator[Operation]:
        kind, resource, subject = self._kind, self._kind.resource, self._subject
        many = f"{'/namespaces/{namespace}' if resource.namespaced else ''}/{resource.plural}"
        one = many + "/{name}"
        routes = [(verb, one, subject) for verb in ("get", "update", "patch", "delete")]
        routes += [("list", many, subject), ("create", many, subject)]
        routes += [("deletecollection", many, f"Collection{subject}")]
        if resource.namespaced:
            routes += [("list", f"/{resource.plural}", f"{resource.kind}ForAllNamespaces")]
        yield from (self._operation(*route, kind) for route in routes if route[0] in kind.verbs)
        if kind.built_in and "watch" in kind.verbs:
            yield from self._watches(one, many)
        for each in kind.subresources:
            path, name = f"{one}/{each.name}", subject + each.name.title()
            if isinstance(each, StreamSubresource):
                yield from self._connections(each, path, name)
            else:
                yield from (self._operation(v, path, name, each.body or kind) for v in each.verbs)

    def _watches(self, one: str, many: str) -> Iterator[Operation]:
        kind, resource = self._kind, self._kind.resource
        yield self._operation("watch", f"/watch{one}", self._subject, kind)
        yield self._operation("watchlist", f"/watch{many}", f"{self._subject}List", kind)
        if resource.namespaced:
            name = f"{resource.kind}ListForAllNamespaces"
            yield self._operation("watchlist", f"/watch/{resource.plural}", name, kind)

    def _connections(
        self, connection: StreamSubresource, path: str, name: str
    ) -> Iterator[Operation]:
        resource = self._kind.resource
        is_log = connection.name == "log"
        options = type_of(resource.api_version, "PodLogOptions" if is_log else connection.kind)
        parameters = {
            field.name: {"bool": "boolean", "int64": "integer"}.get(field.type.form, "string")
            for field in options.fields.values()
            if field.name not in ("kind", "apiVersion")
        }
        for method in (_SHAPES[verb].method for verb in connection.verbs):
            title, action = f"connect{self._prefix}{method.title()}{name}", "connect"
            if is_log:
                title, action = f"read{self._prefix}{name}", "get"
            facts = self._facts(title, action, gvk_of(resource, connection.kind))
            result = {"type": "string"}
            yield Operation(self._root + path, method, facts, parameters, result, produces=("*/*",))

    def _operation(self, verb: str, path: str, name: str, body: Kind) -> Operation:
        shape = _SHAPES[verb]
        facts = self._facts(shape.word + self._prefix + name, shape.action, gvk_of(body.resource))
        return Operation(
            self._root + path,
            shape.method,
            facts,
            shape.parameters,
            self._result(verb, body),
            shape.codes,
            (JSON, YAML, f"{JSON};stream=watch") if "watch" in shape.parameters else (JSON, YAML),
            self._body(shape.method, body),
            tuple(map(str, patch_types(self._kind))) if verb == "patch" else ("*/*",),
        )

    def _facts(self, title: str, action: str, gvk: Object) -> Object:
        return {"tags": [self._tag], "operationId": title, "x-kubernetes-action": action, GVK: gvk}

    def _body(self, method: str, kind: Kind) -> Object | None:
        if method == "patch":
            return self._schemas.meta("Patch")
        if method == "delete":
            return self._in_this_group("DeleteOptions")
        return None if method == "get" else self._schemas.object_of(kind)

    def _result(self, verb: str, kind: Kind) -> Object:
        if verb == "list":
            return self._schemas.list_of(kind)
        if verb.startswith("watch"):
            return self._in_this_group("WatchEvent")
        if verb == "deletecollection" or (verb == "delete" and not kind.deletion.returns_object):
            status = {"group": "", "version": "v1", "kind": "Status"}
            return self._schemas.marked(self._schemas.meta("Status"), status)
        return self._schemas.object_of(kind)

    def _in_this_group(self, name: str) -> Object:
        return self._schemas.marked(self._schemas.meta(name), gvk_of(self._kind.resource, name))
