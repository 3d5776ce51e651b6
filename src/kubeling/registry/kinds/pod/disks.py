"""The sources of storage that a pod's volume and a PersistentVolume have in common.

Most are drivers that were once built into Kubernetes. Their fields are still part of the API, so
they are checked, whether or not a kubelet can mount them.

Upstream: validateVolumeSource, in pkg/apis/core/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.registry.kinds.pod.structs import requiring
from kubeling.registry.validation.checks import Check, Field

_HOST_PATH_TYPES = (
    "",
    "BlockDevice",
    "CharDevice",
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
)
_ISCSI_NAMES = {
    "iqn": r"iqn\.[0-9]{4}-[0-9]{2}\.[-.A-Za-z0-9]+:[^,;*&$|\s]+",
    "eui": "eui.[A-Za-z0-9]{16}",
    "naa": "naa.[A-Za-z0-9]{32}",
}
_MANAGED_DISK = (
    "/subscriptions/{sub-id}/resourcegroups/{group-name}"
    "/providers/microsoft.compute/disks/{disk-id}"
)
_BLOB_DISK = "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"
_REGISTRY_FORM = "must be a host:port pair or multiple pairs separated by commas"


def check_csi_driver_name(name: Field) -> None:
    name.required().max_bytes(63).must_match(lambda text: names.dns_subdomain(text.lower()))


def check_iscsi_session_name(source: Field, volume: str, blamed: Field) -> None:
    """An initiator gets an interface that is named after the volume and the portal."""
    interface = f"{volume}:{source['targetPortal'].value}"
    if source["initiatorName"] and len(interface.encode()) > 64:
        blamed.invalid(
            "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters "
            "if iscsi.initiatorName is specified."
        )


def _check_host_path(source: Field) -> None:
    if source["path"].required().matches(names.without_backsteps):
        source["type"].one_of(*_HOST_PATH_TYPES)


def _check_partitioned(source: Field, identifier: str) -> None:
    source[identifier].required()
    if not 0 <= (source["partition"].value or 0) <= 255:
        source["partition"].between(1, 255)


def _check_google_disk(source: Field) -> None:
    """Kubernetes reports it under a name that it once had."""
    path = source.path.replace("gcePersistentDisk", "persistentDisk")
    _check_partitioned(Field(source.value, found=source.found, step=path), "pdName")


def _check_nfs(source: Field) -> None:
    source["server"].required()
    if not source["path"].required().value.startswith("/"):
        source["path"].invalid("must be an absolute path")


def _iscsi_name(text: str) -> list[str]:
    if text[:3] not in _ISCSI_NAMES:
        return ["must be valid format starting with iqn, eui, or naa"]
    return [] if re.fullmatch(_ISCSI_NAMES[text[:3]], text) else ["must be valid format"]


def _check_iscsi(source: Field) -> None:
    source["targetPortal"].required()
    source["iqn"].required().matches(_iscsi_name)
    source["lun"].between(0, 255)
    if source["chapAuthDiscovery"] or source["chapAuthSession"]:
        source["secretRef"].required()
    if (initiator := source["initiatorName"].value) is not None:
        source["initiatorname"].holding(initiator).must_match(_iscsi_name)


def _check_fibre_channel(source: Field) -> None:
    targets, demand = source["targetWWNs"], "must specify either targetWWNs or wwids, but not both"
    if targets:
        source["lun"].required("lun is required if targetWWNs is specified").between(0, 255)
        if source["wwids"]:
            targets.invalid("targetWWNs and wwids can not be specified simultaneously")
    elif not source["wwids"]:
        targets.missing(demand)


def _check_flocker(source: Field) -> None:
    name, uuid = source["datasetName"], source["datasetUUID"]
    if not name and not uuid:
        source.missing("one of datasetName and datasetUUID is required")
    if name and uuid:
        both = "datasetName and datasetUUID can not be specified simultaneously"
        source.holding("resource").invalid(both)
    if name and "/" in name.value:
        name.invalid("must not contain '/'")


def _check_cinder(source: Field) -> None:
    source["volumeID"].required()
    if source["secretRef"]:
        source["secretRef"]["name"].required()


def _check_quobyte(source: Field) -> None:
    registry = source["registry"].required(_REGISTRY_FORM)
    if registry and len(source["tenant"].value or "") > 64:
        source["tenant"].missing("must be a UUID and may not exceed a length of 64 characters")
    elif registry:
        pair = r"(\[[^\[\]]*\]|[^:\[\]]*):[^:\[\]]*"
        if not all(re.fullmatch(pair, each) for each in registry.value.split(",")):
            registry.invalid(_REGISTRY_FORM)
    source["volume"].required()


def _check_flex(source: Field) -> None:
    source["driver"].required()
    for key, option in source["options"].entries():
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            option.holding(key).invalid("kubernetes.io and k8s.io namespaces are reserved")


def _check_azure_disk(source: Field) -> None:
    source["diskName"].required()
    address = source["diskURI"].required()
    source["cachingMode"].chosen_from("None", "ReadOnly", "ReadWrite")
    source["kind"].chosen_from("Dedicated", "Managed", "Shared")
    managed = source["kind"].value == "Managed"
    if not address.value.startswith("/subscriptions/" if managed else "https://"):
        address.unsupported(_MANAGED_DISK if managed else _BLOB_DISK)


def _check_storage_os(source: Field) -> None:
    source["volumeName"].required().matches(names.dns_label)
    source["volumeNamespace"].matches(names.dns_label)
    if source["secretRef"]:
        source["secretRef"]["name"].required()


DISK_SOURCES: dict[str, Check] = {
    "hostPath": _check_host_path,
    "gcePersistentDisk": _check_google_disk,
    "awsElasticBlockStore": lambda source: _check_partitioned(source, "volumeID"),
    "nfs": _check_nfs,
    "iscsi": _check_iscsi,
    "glusterfs": requiring("endpoints", "path"),
    "flocker": _check_flocker,
    "rbd": requiring("monitors", "image"),
    "cinder": _check_cinder,
    "cephfs": requiring("monitors"),
    "quobyte": _check_quobyte,
    "fc": _check_fibre_channel,
    "flexVolume": _check_flex,
    "azureFile": requiring("secretName", "shareName"),
    "vsphereVolume": requiring("volumePath"),
    "photonPersistentDisk": requiring("pdID"),
    "portworxVolume": requiring("volumeID"),
    "azureDisk": _check_azure_disk,
    "storageos": _check_storage_os,
    "scaleIO": requiring("gateway", "system", "volumeName"),
}
_RETIRED_SOURCES = {
    "photonPersistentDisk": "deprecated in v1.11, non-functional in v1.16+",
    "gitRepo": "deprecated in v1.11, and disabled by default in v1.33+",
    "scaleIO": "deprecated in v1.16, non-functional in v1.22+",
    "flocker": "deprecated in v1.22, non-functional in v1.25+",
    "storageos": "deprecated in v1.22, non-functional in v1.25+",
    "quobyte": "deprecated in v1.22, non-functional in v1.25+",
    "glusterfs": "deprecated in v1.25, non-functional in v1.26+",
    "cephfs": "deprecated in v1.28, non-functional in v1.31+",
    "rbd": "deprecated in v1.28, non-functional in v1.31+",
}


def retired_source_warnings(volume: Field) -> list[str]:
    return [
        f"{volume.path}.{name.replace('storageos', 'storageOS')}: {_RETIRED_SOURCES[name]}"
        for name in volume.value
        if name in _RETIRED_SOURCES
    ]
