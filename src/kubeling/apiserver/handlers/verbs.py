"""Turns a call on a resource into a call on the registry, and the result into a reply.

Each verb parses its body and its options, calls the function of the same name in `registry/rest`,
and picks the status code. A PUT or an apply can create an object, and then needs the right to
`create` too, which the URL alone could not tell.

One reply is held back on purpose. After a DELETE, kubectl waits for the object to go: it reads the
object once and compares its uid, and then watches its name, with no further look at the uid. If the
pod goes and a namesake takes its place between that read and the watch, kubectl waits for the new
pod to be deleted, which never happens. A StatefulSet's pods and mirror pods come back under the
same name, and here they can do so within milliseconds. So when kubectl deletes one, the reply waits
until the process has no work in flight, or for half a second. A replacement that quick is then done
before kubectl's read. No other client is delayed.

Upstream: CreateResource, GetResource and their like, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers. kubectl's wait is IsDeleted, in
staging/src/k8s.io/kubectl/pkg/cmd/wait.
Differs: Kubernetes holds back no reply to a DELETE.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from kubeling.apiserver import bodies
from kubeling.apiserver.bodies import JSON, PROTOBUF
from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers import options
from kubeling.apiserver.handlers.large_bodies import LARGE_VALUES, Write, write_large
from kubeling.apiserver.handlers.lists import reply_with_list
from kubeling.apiserver.handlers.presenting import Presenter
from kubeling.apiserver.handlers.watches import serve_watch
from kubeling.apiserver.replies import reply, reply_in_protobuf
from kubeling.apiserver.routes import api_version_of, is_set
from kubeling.machinery import errors, names
from kubeling.machinery.objects import Object, controller_of, dig, finalizers_of, text_at
from kubeling.machinery.patch import PatchType
from kubeling.machinery.sharing import note_input
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.rest import applying, deleting, patching, reading, writing
from kubeling.registry.rest.kind import Request, StreamSubresource
from kubeling.transport.messages import HttpResponse

T = TypeVar("T")
_Verb = Callable[[Call, Request, Presenter], Awaitable[tuple[Object, int]]]

_ACROSS_NAMESPACES = ("list", "watch")
_ON_COLLECTIONS = ("create", "list", "watch", "deletecollection")


async def serve_resource(call: Call) -> HttpResponse:
    """Serves any URL that names a resource which is served here."""
    attributes, request = call.attributes, _request(call)
    if request.kind.warning:
        call.warnings.append(request.kind.warning)
        request.annotate("k8s.io/deprecated", "true")
    subresource = request.kind.subresource.get(attributes.subresource)
    if isinstance(subresource, StreamSubresource):
        return await _serve_stream(call, request)
    presenter = Presenter(call, request.kind.body_at(request.subresource))
    if attributes.verb == "watch":
        return serve_watch(call, request, presenter)
    if attributes.verb == "list":
        page = await reading.list_objects(call.registry, request, options.list_options(call))
        if call.audit and call.audit.wants_response:
            call.audit.note_result(presenter.many(page._replace(items=list(page.items))), 200)
        if presenter.form.media == PROTOBUF:
            return await reply_in_protobuf(presenter.many(page))
        return reply_with_list(call.http, presenter, page)
    if attributes.verb in ("create", "update", "patch"):
        options.read_write_options(call, request)
    result, status = await _VERBS[attributes.verb](call, request, presenter)
    if call.audit:
        call.audit.note_result(result, status)
    if presenter.form.media == PROTOBUF:
        return await reply_in_protobuf(result, status)
    return reply(call.http, result, status)


async def _serve_stream(call: Call, request: Request) -> HttpResponse:
    """Many clusters never serve one, so each handler is imported on first use."""
    if request.subresource == "log":
        from kubeling.apiserver.handlers.logs import serve_log

        return await serve_log(call, request)
    if request.subresource == "proxy":
        from kubeling.apiserver.handlers.workload_proxy import serve_proxy

        return await serve_proxy(call, request)
    from kubeling.apiserver.streams.serving import HANDLERS

    return await HANDLERS[request.subresource](call, request)


def _request(call: Call) -> Request:
    """The registry's request. Raises 404 for a URL that the kind lacks, and 405 for a method."""
    asked, verb = call.attributes, call.attributes.verb
    kind = call.registry.kinds.find(api_version_of(asked), asked.resource)
    subresource = kind.subresource.get(asked.subresource)
    # A Namespace counts as lying in itself only for authorization.
    namespace = "" if (asked.group, asked.resource) == ("", "namespaces") else asked.namespace
    name = "" if verb == "list" else asked.name
    lacks_namespace = kind.resource.namespaced and not namespace
    if (
        (namespace and not kind.resource.namespaced)
        or (name and lacks_namespace and verb != "watch")
        or (asked.subresource and subresource is None)
        or (call.tail and not isinstance(subresource, StreamSubresource))
    ):
        raise errors.no_such_path()
    if asked.subresource != "proxy" and (  # a proxy passes any method on
        verb not in (subresource or kind).verbs
        or (call.http.method == "HEAD" and kind.built_in)
        or (lacks_namespace and verb not in _ACROSS_NAMESPACES)
        or (not name and verb not in _ON_COLLECTIONS)
        or (name and verb == "create" and not subresource)
    ):
        raise errors.method_not_allowed()
    if complaints := names.path_segment(name):
        raise errors.BadRequest(f'Name parameter invalid: "{name}": {complaints[0]}')
    target = (namespace, name, asked.subresource)
    return Request(
        kind,
        call.registry.release,
        *target,
        asked.user,
        warnings=call.warnings,
        shows_warnings=True,
        audit_annotations=call.audit.annotations if call.audit else None,
    )


def _body(call: Call, request: Request) -> Any:
    kind = request.kind.body_at(request.subresource)
    protobuf_type = kind.schema if kind.built_in else None
    body, request.duplicates = bodies.parse_object(call.http, protobuf_type)
    if call.audit:
        call.audit.note_object(kind, body)
    return body


def _write(call: Call, request: Request, body: Any, write: Write[T]) -> Awaitable[T]:
    """Calls `write`, by way of `large_bodies` if the body may hold very many values."""
    # A value takes two bytes at least, unless a YAML anchor (`&`) lets it be repeated.
    if len(call.http.body) <= 2 * LARGE_VALUES and b"&" not in call.http.body:
        return write(request, body)
    note_input(len(call.http.body))
    return write_large(call.registry, request, body, write)


async def _get(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    obj = await reading.get(call.registry, request)
    oldest = reading.parse_revision(call.http.parameter("resourceVersion"))
    reading.check_reached(call.registry, oldest)
    return presenter.one(obj), 200


async def _create(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    create = partial(writing.create, call.registry)
    return presenter.one(await _write(call, request, _body(call, request), create)), 201


async def _update(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    if request.kind.creates_on_update:
        await _authorize_creation(call, request)
    update = partial(writing.update, call.registry)
    obj, created = await _write(call, request, _body(call, request), update)
    return presenter.one(obj), 201 if created else 200


async def _patch(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    patch_type = PatchType(bodies.content_type(call.http, patching.patch_types(request.kind)))
    if patch_type is PatchType.APPLY:
        return await _apply(call, request, presenter)
    body, request.duplicates = bodies.parse_body(call.http.body, JSON)
    if call.audit:
        call.audit.note_body(body)

    def patch(request: Request, body: Any) -> Awaitable[Object]:
        return patching.patch(call.registry, request, patch_type, body)

    return presenter.one(await _write(call, request, body, patch)), 200


async def _apply(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    body, request.duplicates = bodies.parse_configuration(call.http.body)
    if call.audit:
        call.audit.note_body(body)
    await _authorize_creation(call, request)
    apply = partial(applying.apply, call.registry, force=is_set(call.http, "force"))
    obj, created = await _write(call, request, body, apply)
    return presenter.one(obj), 201 if created else 200


async def _authorize_creation(call: Call, request: Request) -> None:
    """A change to an object that is not there creates it, which takes that permission too."""
    if not request.subresource and not await call.registry.load(request):
        authorize(call.registry, replace(call.attributes, verb="create"))


async def _delete(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    how = options.delete_options(call)
    result = await deleting.delete(call.registry, request, how)
    # See the top of this module. A mirror pod's controller is its Node.
    comes_back = text_at(controller_of(result), "kind") in ("StatefulSet", "Node")
    call.waits_for_idle = comes_back and call.http.header("user-agent").startswith("kubectl")
    # Only the oldest way of asking for a cascade is told apart by its status.
    cascades = result["kind"] != "Status" and dig(how, "orphanDependents") is False
    return presenter.one(result), 202 if cascades and finalizers_of(result) else 200


async def _delete_all(call: Call, request: Request, presenter: Presenter) -> tuple[Object, int]:
    which, how = options.list_options(call), options.delete_options(call)
    return presenter.many(await deleting.delete_collection(call.registry, request, which, how)), 200


_VERBS: dict[str, _Verb] = {
    "get": _get,
    "create": _create,
    "update": _update,
    "patch": _patch,
    "delete": _delete,
    "deletecollection": _delete_all,
}
