"""The group apiregistration.k8s.io, which says what server answers for each version of a group.

api_service.py declares the kind, and local.py makes the objects that stand for this server's own
groups. registry/aggregator passes requests on to the other servers.

Upstream: staging/src/k8s.io/kube-aggregator/pkg/registry/apiservice.
Differs: it is a kind like any other, where Kubernetes chains a second API server in front for it.
"""
