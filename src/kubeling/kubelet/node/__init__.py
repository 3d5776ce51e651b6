"""The node itself: that it is alive, which pods it takes, and which must go when it runs short.

The control plane knows a node only by what its kubelet writes, and the scheduler decides from that,
a moment late. So the kubelet has the last word: it refuses a pod that does not fit, and evicts pods
before the machine runs out of memory or disk.

`status.py` builds the Node object, and `reporter.py` writes it and the heartbeats. `allocation.py`
adds up what the pods have been given, from which `admission.py` decides on a new one. `eviction.py`
chooses the pods that must go, and `housekeeping.py` runs that and the other periodic jobs of a real
machine. `adoption.py` serves the Nodes that others create, if they ask to be simulated.

Upstream: pkg/kubelet/kubelet_node_status.go, pkg/kubelet/lifecycle and pkg/kubelet/eviction.
Differs: nothing is reserved for the system, so a node's allocatable resources are its capacity.
"""
