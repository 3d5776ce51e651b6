"""Gets a pod's volumes ready before its containers start, and takes them down afterwards.

There are two sorts. A ConfigMap or an `emptyDir` is quick, and the pod's own worker prepares it
with `projected.py`. Claims, NFS shares and CSI volumes may take minutes, or hang for ever, so
`manager.py` mounts them on a queue of its own.

The manager finds a claim's PersistentVolume with `claims.py`. It hands that to `csi/`, or to
`plain.py` if it needs no driver. `local_storage.py` serves the built-in storage class, and
`statistics.py` says how full a volume is.

Upstream: pkg/kubelet/volumemanager, and the plugins in pkg/volume.
Differs: there is no plugin interface, and no `iscsi`, `fc` or in-tree cloud volume. Simulated pods
wait for their claims to be bound, but mount nothing.
"""
