"""The Kubernetes API without HTTP: the kinds, and the one path by which every object is written.

kubectl arrives over HTTP, while the controllers, the scheduler and the kubelet call in from this
very process. A pod must be defaulted, validated and admitted alike whoever creates it, so all of
that lives here, below both ways in.

Read `rest` first: it holds the verbs, which are the same for every kind. Then:

- `kinds`: the built-in kinds, written with the field checks of `validation`
- `admission`: the plugins that may change or refuse a write
- `auth`: who a caller is, and what they may do
- `crd` and `aggregator`: the two ways in which users add kinds
- `controllers`: the loops that an API server runs for itself
- `audit`: the log of who asked for what
- `client`: how components in this process call the verbs

Upstream: the REST storage of kube-apiserver, in pkg/registry and
staging/src/k8s.io/apiserver/pkg/registry.
Differs: components call it directly. In Kubernetes each is a program that comes in over HTTP.
"""
