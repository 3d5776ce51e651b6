"""How a component reaches the cluster: a client to write with, and informers to read from.

In Kubernetes, components never call each other. The scheduler does not tell a kubelet to start a
pod: it writes the pod, and the kubelet's watch brings the change. That holds here too, although
they share a process. A component knows only the `Client` protocol, so the same code runs beside the
API server, or over HTTPS against a real one.

Read `protocol`, `identity` and `informer` first. `https` and `wire` implement the protocol over a
network, and `node_client` narrows that for a kubelet; the in-process client is
`registry/client.py`. `node_agent`, `https_agent` and `summary` are for the one exception: the API
server calls a kubelet, for logs, exec and statistics. `kubeconfig`, `credential_plugin`,
`user_client`, `discovery` and `served` are for those who come from outside, as kubectl does.

Upstream: staging/src/k8s.io/client-go.
Differs: objects are plain dicts, as with the dynamic client, and in the API server's process they
are passed without being encoded or copied.
"""
