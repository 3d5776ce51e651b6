"""CustomResourceDefinition: declares a new kind, with its names, versions and schemas.

`status.storedVersions` lists every version that has been the storage version. Objects may still be
stored in any of those, so none can be removed from the spec while it is listed. Deleting a
definition deletes its objects, and a finalizer keeps it until they are gone. The checks are
imported on first use, since they are long.

Upstream: `strategy` and `REST.Delete`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition.
"""

from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.objects import Object, filled, finalizers_of, with_metadata, with_status
from kubeling.machinery.resources import CRDS
from kubeling.registry.crd.definition.accessors import CLEANUP_FINALIZER, storage_version
from kubeling.registry.rest.columns import NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request, status_view
from kubeling.registry.validation.checks import Field


def _default_spec(spec: Object) -> Object:
    if kind := spec["names"]["kind"]:
        names = filled(spec["names"], singular=kind.lower(), listKind=f"{kind}List")
        spec = spec if names is spec["names"] else spec | {"names": names}
    return filled(spec, conversion={"strategy": "None"})


def _prepare(definition: Object, old: Object | None, request: Request) -> Object:
    from kubeling.registry.crd.definition.warnings import format_warnings

    request.warnings += format_warnings(definition, old)
    stored = definition.get("status", {}).get("storedVersions") or []
    if (version := storage_version(definition)) is None or version in stored:
        return definition
    return with_status(definition, storedVersions=[*stored, version])


def _default_stored_versions(definition: Object) -> Object:
    if definition["status"]["storedVersions"] or (version := storage_version(definition)) is None:
        return definition
    return with_status(definition, storedVersions=[version])


def _validate(definition: Field) -> None:
    from kubeling.registry.crd.definition.spec import check_definition

    check_definition(definition)


def _validate_status(definition: Field) -> None:
    from kubeling.registry.crd.definition.spec import check_names

    check_names(definition["status"]["acceptedNames"])


def _await_cleanup(definition: Object) -> Object:
    pending = {
        "type": "Terminating",
        "status": "True",
        "reason": "InstanceDeletionPending",
        "message": "CustomResourceDefinition marked for deletion; "
        "CustomResource deletion will begin soon",
    }
    now = definition["metadata"]["deletionTimestamp"]
    conditions = set_condition(conditions_of(definition), pending, now)
    marked = with_status(definition, conditions=conditions)
    finalizers = list(dict.fromkeys([*finalizers_of(definition), CLEANUP_FINALIZER]))
    # Unlike any other kind's, its deletion is not a new generation and has no grace period.
    generation = definition["metadata"]["generation"] - 1
    return with_metadata(
        marked, finalizers=finalizers, generation=generation, deletionGracePeriodSeconds=None
    )


DEFINITION = Kind(
    CRDS,
    short_names=("crd", "crds"),
    categories=("api-extensions",),
    defaults={
        "apiextensions.v1.CustomResourceDefinition": _default_stored_versions,
        "apiextensions.v1.CustomResourceDefinitionSpec": _default_spec,
        "apiextensions.v1.ServiceReference": lambda service: filled(service, port=443),
    },
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[status_view(_validate_status)],
    columns=[NAME, Column("Created At", value_at("metadata.creationTimestamp"), type="date")],
    deletion=Deletion(mark=_await_cleanup, returns_object=True),
    updates_need_version=True,
)
