"""What the kubelet reports about a pod.

The status is all that the rest of the cluster knows of how a pod fares: a Service sends traffic by
its `Ready` condition, and a Job counts by its phase. It is computed whole at each sync, from the
same input as the plan, so it cannot drift from what the kubelet does. Nothing here does I/O.

`pod.py` has the phase and the conditions, and `container.py` the entry of each container.

Upstream: `generateAPIPodStatus`, in pkg/kubelet/kubelet_pods.go, and pkg/kubelet/status.
Differs: there is no status manager with a cache. The pod's own worker writes the status.
"""
