"""VolumeAttachment: asks a CSI driver to attach a volume to a node, until it is deleted.

Its spec cannot change. The driver's attacher answers in the status.

Upstream: pkg/registry/storage/volumeattachment/strategy.go;
pkg/apis/storage/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.resources import VOLUME_ATTACHMENTS
from kubeling.registry.kinds.core.volume_spec import VOLUME_DEFAULTS, check_volume_spec
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.disks import check_csi_driver_name
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import CLIENT_METADATA, Deletion, Kind, status_view
from kubeling.registry.validation.checks import Field

_METADATA_BYTES = 256 * 1024


def _validate(attachment: Field) -> None:
    spec = attachment["spec"].immutable()
    source = spec["source"]
    name, inline = source["persistentVolumeName"], source["inlineVolumeSpec"]
    spec["attacher"].required()
    spec["nodeName"].must_match(names.dns_subdomain)
    if len(source.value) != 1:
        complain = source.forbidden if source.value else source.missing
        complain("must specify exactly one of inlineVolumeSpec and persistentVolumeName")
    elif inline:
        check_volume_spec(inline, inline=True)
    else:
        name.required("must specify non empty persistentVolumeName")
    if not attachment.updating:
        check_csi_driver_name(spec["attacher"])
        name.matches_if_given(names.dns_subdomain)


def _validate_status(attachment: Field) -> None:
    status = attachment["status"]
    given = status["attachmentMetadata"].value or {}
    if sum(len((key + value).encode()) for key, value in given.items()) > _METADATA_BYTES:
        status["attachmentMetadata"].too_long(_METADATA_BYTES)
    for error in ("attachError", "detachError"):
        status[error]["message"].max_bytes(1024)


VOLUME_ATTACHMENT = Kind(
    VOLUME_ATTACHMENTS,
    defaults=VOLUME_DEFAULTS,
    validate=_validate,
    subresources=[
        status_view(_validate_status, protects=CLIENT_METADATA, prepare=drop_disabled_fields)
    ],
    columns=[
        NAME,
        Column("Attacher", value_at("spec.attacher"), format="name"),
        Column("PV", value_at("spec.source.persistentVolumeName")),
        Column("Node", value_at("spec.nodeName")),
        Column("Attached", value_at("status.attached", False), "boolean"),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
    updates_need_version=True,
)
