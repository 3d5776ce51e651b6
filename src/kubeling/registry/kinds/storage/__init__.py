"""The group storage.k8s.io: how volumes are provisioned, and what the cluster knows of CSI drivers.

Read classes.py first, which users write. csi_driver.py, csi_node.py and csi_storage_capacity.py are
how a driver describes itself, and volume_attachment.py is how the cluster asks it to act.
PersistentVolumes and their claims are in the core group.

Upstream: pkg/registry/storage.
Differs: only v1 is served.
"""
