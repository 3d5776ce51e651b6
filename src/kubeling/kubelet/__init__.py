"""Runs the pods that are bound to a node, and reports on them and on the node.

The scheduler only writes a node's name into a pod. Something on that node must notice, start the
containers, restart those that crash, and say in the pod's status how it went. The kubelet watches
the pods of its node, and whenever one or its containers change, it syncs that pod: it inspects the
runtime, plans, acts, and reports. It never trusts its memory of what runs, because containers
outlive it, and die without asking.

Read in this order:

- `kubelet.py` puts the pieces together.
- `pods/` has the queue of pods, and the sync of one.
- `sync/` decides what a pod needs next, and `status/` what to report. Neither does I/O.
- `containers/` has what a container needs: its image, environment, hooks and probes.
- `volumes/` fills and mounts volumes.
- `node/` has heartbeats, admission and eviction.
- `server/` answers `kubectl logs`, `exec` and `top`.
- `shared/` has what they all use.

The containers themselves are in `kubeling.runtime`.

Upstream: `Kubelet`, in pkg/kubelet.
Differs: the same kubelet runs simulated and real containers, and one serves all simulated nodes. It
has no device plugins, and no CPU or memory manager.
"""
