"""Keeps the `status.used` of each ResourceQuota equal to what its namespace uses.

A quota is enforced by admission, which adds each new object to `status.used` and refuses it if that
passes the limit. Admission never subtracts. When a pod ends or is deleted, it is this controller
that gives the room back, and it also makes the first count of a new quota.

Read `controller.py`, for the race between the two, and then `totals.py`. What an object costs is in
`rules/quota`.

Upstream: `Controller` and `QuotaMonitor`, in pkg/controller/resourcequota.
Differs: it keeps running totals, where Kubernetes counts the namespace again each time.
"""
