"""Notices nodes that fall silent, and turns each node's conditions into taints.

A node that has lost power cannot report it. So each kubelet renews a Lease every ten seconds, and
after 50 seconds without news this controller sets the node's `Ready` condition to `Unknown`, marks
its pods not ready, and taints it. The `NoSchedule` taint keeps new pods away. The `NoExecute` taint
starts the countdown in `controllers/taint_eviction.py`, which is what deletes pods.

The trap is that a silent node and a broken network look alike. Evicting the pods of every node that
the control plane cannot hear would turn a small outage into a total one. So the more nodes fail
together, the slower they get the `NoExecute` taint, and if all have failed none does.

Read `controller.py`, then `heartbeats.py`, `taints.py` and `zones.py`.

Upstream: `Controller`, in pkg/controller/nodelifecycle.
Differs: time for which the control plane did not run does not count as silence. A simulated node's
Lease may promise to hold for longer than 50 seconds. The periods and rates cannot be changed.
"""
