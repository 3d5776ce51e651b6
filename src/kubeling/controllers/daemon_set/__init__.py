"""Keeps one pod of each DaemonSet on every node that it selects.

A log collector must run on every node, including the one that joins tomorrow. So a DaemonSet has no
`replicas`. Each plan goes through the nodes, and asks of each whether it should have a pod and
whether it has one. An update then replaces the pods a few nodes at a time.

The controller does not bind its pods. It ties each to its node by affinity and leaves it to the
scheduler, which checks for room and may preempt. The trap in this is that a pod which is not yet
scheduled has no `nodeName`, and must still count for its node, or every plan would add another.

Read `controller.py`, then `placement.py` (which nodes), `rollout.py` (which pods next) and
`failures.py` (pods that keep failing).

Upstream: `DaemonSetsController`, in pkg/controller/daemon.
Differs: the `controller-revision-hash` has other values. Of two outdated pods on one node, an
update with a surge keeps one that is available.
"""
