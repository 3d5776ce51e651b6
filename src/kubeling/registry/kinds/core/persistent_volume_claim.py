"""PersistentVolumeClaim: a request for storage, by which a pod names its volume.

Its spec is nearly immutable. A missing volume name or class may be filled in, which is how it gets
bound, and a bound claim may ask for more room or other attributes.

Upstream: pkg/registry/core/persistentvolumeclaim/strategy.go;
pkg/api/persistentvolumeclaim/util.go; pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.differences import with_diff
from kubeling.machinery.objects import Object, annotations_of, dig, is_terminating, updated
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS
from kubeling.registry.kinds.pod.amounts import check_sizes, quantity_of
from kubeling.registry.kinds.pod.claim_spec import check_claim_spec, claim_spec_warnings
from kubeling.registry.rest.columns import AGE, NAME, Cell, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import CLAIM_DEFAULTS

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_ORIGINAL_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_ONLY_THESE_MAY_CHANGE = (
    "spec is immutable after creation except resources.requests and volumeAttributesClassName "
    "for bound claims"
)
_RESIZE_STATES = (
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
)
_MODE_ABBREVIATIONS = {
    "ReadWriteOnce": "RWO",
    "ReadOnlyMany": "ROX",
    "ReadWriteMany": "RWX",
    "ReadWriteOncePod": "RWOP",
}


def class_annotation_warnings(obj: Object) -> list[str]:
    if CLASS_ANNOTATION not in annotations_of(obj):
        return []
    advice = 'deprecated since v1.8; use "storageClassName" attribute instead'
    return [f"metadata.annotations[{CLASS_ANNOTATION}]: {advice}"]


def _prepare(claim: Object, old: Object | None, request: Request) -> Object:
    request.warnings += class_annotation_warnings(claim)
    request.warnings += claim_spec_warnings(claim["spec"], "spec")
    claim = claim | {"spec": _with_sources(claim["spec"], old["spec"] if old else {}, request)}
    return claim if old else claim | {"status": {"phase": "Pending"}}


def _with_sources(spec: Object, old: Object, request: Request) -> Object:
    """Makes `dataSource` and its successor `dataSourceRef` say the same, where both can."""
    source, reference = spec.get("dataSource"), spec.get("dataSourceRef")
    if "dataSourceRef" not in old:
        is_foreign = dig(reference, "namespace")
        if is_foreign and not request.release.is_on("CrossNamespaceVolumeDataSource"):
            reference = None
        kind = (source["apiGroup"] or "", source["kind"]) if source else None
        if not reference and kind not in _ORIGINAL_SOURCES:
            source = None
    if reference and not source and not reference.get("namespace"):
        source = updated(reference, namespace=None)
    return updated(spec, dataSource=source, dataSourceRef=reference or source)


def _validate(claim: Field) -> None:
    spec = claim["spec"]
    check_claim_spec(spec)
    if not claim.updating:
        return
    before, after = (_fixed_part(claim, side) for side in (spec.old, spec.value))
    if before != after:
        spec.forbidden(with_diff(_ONLY_THESE_MAY_CHANGE, before, after))
    claim["metadata"]["annotations"][CLASS_ANNOTATION].immutable()
    size = spec["resources"]["requests"]["storage"]
    shrinks = quantity_of(size) < quantity_of(size.holding(size.old))
    if shrinks and quantity_of(size) <= quantity_of(claim["status"]["capacity"]["storage"]):
        size.forbidden("field can not be less than status.capacity")
    if spec["volumeMode"].changed:
        claim["volumeMode"].holding(spec["volumeMode"].value).invalid("field is immutable")
    attributes = spec["volumeAttributesClassName"]
    is_cleared = attributes.changed and not attributes
    if is_cleared and claim["status"]["currentVolumeAttributesClassName"]:
        attributes.forbidden(
            f"update to {'nil' if attributes.value is None else 'empty string'} is forbidden when "
            "status.currentVolumeAttributesClassName is not nil"
        )


def _fixed_part(claim: Field, spec: Object) -> Object:
    """The spec without what this update may fill in or change."""
    before = claim["spec"].old
    if "volumeName" not in before:
        spec = updated(spec, volumeName=None)
    annotated = claim["metadata"]["annotations"].key(CLASS_ANNOTATION).old
    if "storageClassName" not in before and annotated in (None, spec.get("storageClassName")):
        spec = updated(spec, storageClassName=None)
    if claim["status"]["phase"].value == "Bound":
        requests = updated(spec["resources"].get("requests", {}), storage=None)
        resources = spec["resources"] | {"requests": requests}
        spec = updated(spec, resources=resources, volumeAttributesClassName=None)
    return spec


def _validate_status(claim: Field) -> None:
    status = claim["status"]
    check_sizes(status["capacity"])
    check_sizes(status["allocatedResources"])
    states = status["allocatedResourceStatuses"]
    for resources in (states, status["allocatedResources"]):
        for name in resources.value or ():
            if names.qualified_name(name):
                resources.holding(name).must_match(names.qualified_name)
            elif names.is_native_resource(name):
                resources.holding(name).one_of("storage")
    for name, state in states.entries():
        if state.value not in _RESIZE_STATES:
            states.holding(name).unsupported(*_RESIZE_STATES)


def phase_cell(obj: Object, _: float) -> str:
    return "Terminating" if is_terminating(obj) else obj["status"]["phase"]


def class_cell(obj: Object, _: float) -> str:
    return annotations_of(obj).get(CLASS_ANNOTATION, obj["spec"].get("storageClassName", ""))


def access_modes_cell(part: str) -> Cell:
    return lambda obj, _: ",".join(
        short
        for mode, short in _MODE_ABBREVIATIONS.items()
        if mode in dig(obj, part, "accessModes", default=())
    )


def _once_bound(cell: Cell) -> Cell:
    return lambda claim, now: cell(claim, now) if "volumeName" in claim["spec"] else ""


ATTRIBUTES_CLASS = Column(
    "VolumeAttributesClass", value_at("spec.volumeAttributesClassName", "<unset>")
)
VOLUME_MODE = Column("VolumeMode", value_at("spec.volumeMode", "<unset>"), wide=True)

PERSISTENT_VOLUME_CLAIM = Kind(
    PERSISTENT_VOLUME_CLAIMS,
    short_names=("pvc",),
    defaults=CLAIM_DEFAULTS,
    prepare=_prepare,
    validate=_validate,
    subresources=[status_view(_validate_status)],
    columns=[
        NAME,
        Column("Status", phase_cell),
        Column("Volume", value_at("spec.volumeName")),
        Column("Capacity", _once_bound(value_at("status.capacity.storage", "0"))),
        Column("Access Modes", _once_bound(access_modes_cell("status"))),
        Column("StorageClass", class_cell),
        ATTRIBUTES_CLASS,
        AGE,
        VOLUME_MODE,
    ],
    deletion=Deletion(returns_object=True),
)
