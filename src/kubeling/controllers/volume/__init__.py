"""The controllers that give claims their volumes, and volumes their nodes.

A pod names a PersistentVolumeClaim, which asks for storage. A PersistentVolume is a piece of
storage. Between the claim's creation and the pod's start, a provisioner makes a volume, the binder
pairs the two, and a disk is attached to the pod's node. The kubelet then mounts it. A mistake here
loses data, so these controllers often ask the server where others would trust the cache.

Read in this order:

1. `binder.py`, with `claims.py`, `phases.py` and `recycler.py`: pairing, and reclaiming afterwards.
   `storage.py` holds their informers.
2. `local_storage.py`: the built-in provisioner.
3. `attach_detach.py`, with `attach_detach_steps.py`: which node has which disk.
4. `protection.py`, `ephemeral.py` and `expand.py`: three small jobs.

Upstream: pkg/controller/volume.
Differs: in-tree cloud volumes are not translated to their CSI drivers. There is a default storage
class.
"""
