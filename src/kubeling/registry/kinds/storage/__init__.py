"""The kinds of the storage.k8s.io group."""

from kubeling.registry.kinds.storage.classes import STORAGE_CLASS, VOLUME_ATTRIBUTES_CLASS
from kubeling.registry.kinds.storage.csi_driver import CSI_DRIVER
from kubeling.registry.kinds.storage.csi_node import CSI_NODE
from kubeling.registry.kinds.storage.csi_storage_capacity import CSI_STORAGE_CAPACITY
from kubeling.registry.kinds.storage.volume_attachment import VOLUME_ATTACHMENT

KINDS = (
    CSI_DRIVER,
    CSI_NODE,
    CSI_STORAGE_CAPACITY,
    STORAGE_CLASS,
    VOLUME_ATTACHMENT,
    VOLUME_ATTRIBUTES_CLASS,
)
