"""The built-in storage class, whose volumes are directories of a node's state directory."""

import posixpath

from kubeling.model.objects import Object, annotations_of, text_at
from kubeling.model.volume_matching import PROVISIONED_BY

LOCAL_PROVISIONER = "kubeling.io/local-storage"
"""Also the finalizer that keeps a volume until its directory is gone."""
VOLUME_FOLDER = "kubeling.io/volume-folder"
"""On a Node: where it keeps those directories. A simulated node has none."""


def directory_of(volume: Object) -> str:
    """Its name within the node's folder, wherever that has moved. Empty for other volumes."""
    if annotations_of(volume).get(PROVISIONED_BY) != LOCAL_PROVISIONER:
        return ""
    name = posixpath.basename(text_at(volume, "spec", "local", "path"))
    return name if name.startswith("pvc-") else ""
