"""Service, with its addresses and its endpoints.

A Service is unlike other kinds in that storing one takes something from the cluster: a cluster IP,
and perhaps node ports, which no other Service may have.

Read service.py first, then needs.py and validation.py. allocation.py decides what a write takes and
gives back, allocator.py records it, and updating.py keeps it through an update. endpoints.py and
ranges.py declare the other kinds.

Upstream: pkg/registry/core/service.
Differs: cluster IPs are IPv4 only, and each node port has a record of its own, where Kubernetes
keeps one bitmap for all.
"""
