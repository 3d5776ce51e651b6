"""The kubelet's own API: logs, exec, port-forward and metrics.

No object holds a container's log. For `kubectl logs`, the API server asks the pod's node.
Monitoring systems ask the node too, for what its pods use.

`local_node.py` has the operations, with `logs.py` for logs. `routes.py` gives them the kubelet's
paths, with `metrics.py` and `cadvisor.py` for Prometheus. There are two ways in: `agent.py` for an
API server in the same process, and `https.py` for all others.

Upstream: `Server`, in pkg/kubelet/server.
Differs: an API server in the same process calls functions instead of connecting. There is no
`/logs`.
"""
