"""`kubeling up` and `kubeling join`: a cluster, or one node of it, as a long-running process.

`kubeling.assembly` wires the components together, but a cluster that people keep needs more. Its
objects and keys must outlive the process. Its certificates expire, the machine changes its address,
and somebody presses Ctrl-C half-way through a start. This package deals with those, so that no
component has to.

Read `main` first, which is a start from top to bottom, and then what it calls: `options` (flags
against what is remembered), `state` (the directory on disk), `lifetime` (signals), `renewal`
(certificates), `node` (real containers) and `election` (several control planes). `joining` is the
same for a worker node. `down`, `deleting`, `status` and `backups` act on a cluster from outside its
process.

Upstream: kubeadm, in cmd/kubeadm/app, together with whatever keeps the components running.
Differs: one process both sets the cluster up and is the cluster, and it needs no etcd.
"""
