"""The built-in storage class, whose volumes are directories of a node's state directory.

The provisioner runs in the control plane, but only the node can make a directory. They speak
through the annotations that are named here.

Upstream: none; an add-on such as local-path-provisioner does this job.
"""

import posixpath

from kubeling.machinery.objects import Object, annotations_of, text_at
from kubeling.rules.volume_matching import PROVISIONED_BY

LOCAL_PROVISIONER = "kubeling.io/local-storage"
"""Also the finalizer that keeps a volume until its directory is gone."""
VOLUME_FOLDER = "kubeling.io/volume-folder"
"""On a Node: where it keeps those directories. A simulated node has none."""
CREATE_DIRECTORY = "kubeling.io/create-directory"
"""On a PersistentVolume that has no data yet. Its node makes the directory, and removes this.

So a volume that has neither has lost its data, and is not to be mounted as if it were new.
"""
DIRECTORY_PREFIX = "pvc-"


def directory_of(volume: Object) -> str:
    """A volume's name within its node's folder, wherever that has moved. Empty if not ours."""
    if annotations_of(volume).get(PROVISIONED_BY) != LOCAL_PROVISIONER:
        return ""
    name = posixpath.basename(text_at(volume, "spec", "local", "path"))
    return name if name.startswith(DIRECTORY_PREFIX) else ""


def awaits_directory(volume: Object) -> bool:
    return annotations_of(volume).get(CREATE_DIRECTORY) == "true"
