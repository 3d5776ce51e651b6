"""The kinds of the storage.k8s.io group."""

from kubeling.registry.kinds.storage.storage_class import STORAGE_CLASS

KINDS = (STORAGE_CLASS,)
