"""The group apps: workloads that keep copies of a pod template running.

Each has a selector that cannot change and must match its template's labels, since a controller
could not otherwise find the pods that it made. Read replica_set.py and deployment.py first;
workload.py and scale.py hold what all of them share.

Upstream: pkg/registry/apps.
Differs: the rules that these kinds share with Job and ReplicationController are written once, in
workload.py.
"""
