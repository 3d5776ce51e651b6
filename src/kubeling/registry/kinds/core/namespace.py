"""Namespace: a scope for names, which takes its contents with it when it is deleted.

A deletion only makes it Terminating. It stays while `spec.finalizers` has an entry, which only the
`finalize` subresource can remove, as the namespace controller does once it is empty. Its name is
copied to a label, so that selectors can pick it.

Upstream: pkg/registry/core/namespace/strategy.go; pkg/registry/core/namespace/storage/storage.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled, labels_of, with_metadata, with_status
from kubeling.machinery.resources import NAMESPACES
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import (
    ALL_VERBS,
    Deletion,
    Kind,
    Request,
    View,
    status_view,
    text_fields,
)
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_finalizer_name

_NAME_LABEL = "kubernetes.io/metadata.name"


def _labelled(namespace: Object) -> Object:
    name = namespace["metadata"].get("name")
    if not name or labels_of(namespace).get(_NAME_LABEL) == name:
        return namespace
    return with_metadata(namespace, labels=labels_of(namespace) | {_NAME_LABEL: name})


def _prepare(namespace: Object, old: Object | None, _: Request) -> Object:
    if old:
        return namespace | {"spec": old["spec"]}
    finalizers = list(dict.fromkeys([*namespace["spec"].get("finalizers", ()), "kubernetes"]))
    namespace = _labelled(namespace)  # a generated name is known only by now
    return namespace | {"spec": {"finalizers": finalizers}, "status": {"phase": "Active"}}


def _validate(namespace: Field) -> None:
    finalizers = namespace["spec"]["finalizers"]
    for name in finalizers.value or ():
        check_finalizer_name(finalizers.holding(name).must_match(names.qualified_name))


def _validate_status(namespace: Field) -> None:
    terminating = bool(namespace["metadata"]["deletionTimestamp"])
    expected, state = ("Terminating", "not empty") if terminating else ("Active", "empty")
    if (phase := namespace["status"]["phase"].value) != expected:
        wrong = namespace["status"]["Phase"].holding(phase)
        wrong.invalid(f"may only be '{expected}' if `deletionTimestamp` is {state}")


def _terminating(namespace: Object) -> Object:
    namespace = with_metadata(namespace, deletionGracePeriodSeconds=None)
    return with_status(namespace, phase="Terminating")


def _absorb_finalizers(body: Object, stored: Object) -> Object:
    return body | {"status": stored["status"]}


NAMESPACE = Kind(
    NAMESPACES,
    short_names=("ns",),
    verbs=tuple(verb for verb in ALL_VERBS if verb != "deletecollection"),
    name_rule=names.dns_label,
    defaults={
        "core.v1.Namespace": _labelled,
        "core.v1.NamespaceStatus": lambda status: filled(status, phase="Active"),
    },
    prepare=_prepare,
    validate=_validate,
    subresources=[
        View("finalize", _absorb_finalizers, _validate, verbs=("update",)),
        status_view(_validate_status),
    ],
    selectable=text_fields("status.phase"),
    columns=[NAME, Column("Status", value_at("status.phase")), AGE],
    deletion=Deletion(
        mark=_terminating,
        held=lambda namespace: "finalizers" in namespace["spec"],
        returns_object=True,
    ),
)
