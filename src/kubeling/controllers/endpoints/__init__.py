"""The three controllers that list which addresses stand behind each Service.

A Service has only a selector. So that no proxy need watch every pod, these controllers write the
answer down: the address, ports and readiness of each pod that matches.

The cost that shapes them is that each write goes to every node. Endpoints holds all addresses in
one object, so one pod's change resends them all. EndpointSlices hold 100 each, and replace it.

Read in this order:

1. `endpoint_slice.py`, the controller that matters, and `following.py`, its base class.
2. `backends.py` (a pod as an endpoint), `packing.py` (endpoints into slices), `hints.py` (zones),
   `tracker.py` (our own writes) and `stamps.py` (labels).
3. `endpoints.py` and `subsets.py`, for the older kind.
4. `endpoint_slice_mirroring.py`, which turns hand-written Endpoints into slices.

Upstream: pkg/controller/endpointslice, pkg/controller/endpoint and
pkg/controller/endpointslicemirroring.
Differs: while the cluster is busy, changes to pods gather for up to 0.1 seconds for slices, and 0.5
for Endpoints. By default Kubernetes writes at once.
"""
