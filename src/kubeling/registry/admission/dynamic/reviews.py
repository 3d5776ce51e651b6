"""An attempt as webhooks and policies see it: an AdmissionRequest in the version they ask for."""

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import NAMESPACES, Resource
from kubeling.machinery.users import User
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind


async def converted(obj: Object | None, source: Kind, target: Kind) -> Object | None:
    """The body of a subresource, such as a Scale, is the same in every version."""
    if obj is None or source is target or obj.get("kind") != source.resource.kind:
        return obj
    return (await target.from_storage([await source.to_storage(obj)]))[0]


async def admission_request(attempt: AdmissionAttributes, kind: Kind) -> Object:
    """All but the `uid`."""
    request = attempt.request
    obj = await converted(attempt.obj, request.kind, kind)
    old = await converted(attempt.old, request.kind, kind)
    namespace = request.name if request.resource == NAMESPACES else request.namespace
    always = {
        "kind": _kind_of(obj or old, kind.resource),
        "resource": _names_of(kind.resource),
        "requestKind": _kind_of(attempt.obj or attempt.old, request.resource),
        "requestResource": _names_of(request.resource),
        "operation": attempt.operation,
        "userInfo": _user_info(request.user),
        "object": obj,
        "oldObject": old,
        "dryRun": request.dry_run,
        "options": _options(attempt),
    }
    return filled(
        always,
        subResource=request.subresource or None,
        requestSubResource=request.subresource or None,
        name=request.name or None,
        namespace=namespace or None,
    )


def _kind_of(obj: Object | None, resource: Resource) -> Object:
    type_meta = resource.type_meta | (obj or {})
    group, _, version = type_meta["apiVersion"].rpartition("/")
    return {"group": group, "version": version, "kind": type_meta["kind"]}


def _names_of(resource: Resource) -> Object:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}


def _user_info(user: User) -> Object:
    extra = {key: list(values) for key, values in user.extra.items()}
    groups = list(user.groups)
    return filled(
        {"username": user.name}, uid=user.uid or None, groups=groups or None, extra=extra or None
    )


def _options(attempt: AdmissionAttributes) -> Object | None:
    if attempt.operation == "CONNECT":
        return None
    request = attempt.request
    options = {"kind": f"{attempt.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
    if attempt.operation == "DELETE":
        options = (attempt.options or {}) | options
    else:
        validation = request.field_validation
        options = filled(options, fieldValidation=None if validation == "Warn" else validation)
    return filled(options, dryRun=["All"] if request.dry_run else None)
