"""Keeps one pod, with its own name and storage, for each ordinal of a StatefulSet.

The members of a database are not interchangeable: `db-0` must come back as `db-0`, with its own
disk. So pods are named by ordinal, each gets claims that are named after it and outlive it, and by
default they start in order, each once the one before is available.

The promise is that no two pods of one ordinal ever run at once. The name itself keeps it, since the
API server refuses a second `db-0` while the first exists. So a pod on a dead node is not replaced
until its object is gone, and deleting it by force can break the promise.

Read `controller.py`, then `members.py` (which pod is next), `identity.py` (what an ordinal gives a
pod) and `claims.py` (storage). `reports.py` words the events.

Upstream: `StatefulSetController`, in pkg/controller/statefulset.
Differs: a pod that lacks the volumes of the claim templates is adopted as it is. A surplus pod's
claim names that pod as its owner without `blockOwnerDeletion`.
"""
