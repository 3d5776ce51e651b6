"""A request as webhooks and policies see it: an AdmissionRequest in the version that they ask for.

`kind`, `resource` and the objects are in that version. `requestKind` and `requestResource` say what
the client really sent.

Upstream: `CreateV1AdmissionReview`, in
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/request.
"""

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import NAMESPACES, Resource
from kubeling.machinery.users import User
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind


async def converted(obj: Object | None, source: Kind, target: Kind) -> Object | None:
    """The object in the version of `target`. A body such as a Scale is the same in all."""
    if obj is None or source is target or obj.get("kind") != source.resource.kind:
        return obj
    return (await target.from_storage([await source.to_storage(obj)]))[0]


async def admission_request(attributes: AdmissionAttributes, kind: Kind) -> Object:
    """It lacks the `uid`, which each call of a webhook draws for itself."""
    request = attributes.request
    obj = await converted(attributes.obj, request.kind, kind)
    old = await converted(attributes.old, request.kind, kind)
    namespace = request.name if request.resource == NAMESPACES else request.namespace
    always = {
        "kind": _kind_of(obj or old, kind.resource),
        "resource": names_of(kind.resource),
        "requestKind": _kind_of(attributes.obj or attributes.old, request.resource),
        "requestResource": names_of(request.resource),
        "operation": attributes.operation,
        "userInfo": _user_info(request.user),
        "object": obj,
        "oldObject": old,
        "dryRun": request.dry_run,
        "options": _options(attributes),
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


def names_of(resource: Resource) -> Object:
    """The resource as a GroupVersionResource."""
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}


def _user_info(user: User) -> Object:
    extra = {key: list(values) for key, values in user.extra.items()}
    optional = {"uid": user.uid, "groups": list(user.groups), "extra": extra}
    return {"username": user.name} | {name: value for name, value in optional.items() if value}


def _options(attributes: AdmissionAttributes) -> Object | None:
    if attributes.operation == "CONNECT":
        return None
    request = attributes.request
    options = {"kind": f"{attributes.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
    if attributes.operation == "DELETE":
        options = (attributes.options or {}) | options
    else:
        validation = request.field_validation
        options = filled(options, fieldValidation=None if validation == "Warn" else validation)
    return filled(options, dryRun=["All"] if request.dry_run else None)
