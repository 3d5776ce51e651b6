"""The controllers: the loops that make a cluster match what its objects ask for.

The API server only stores objects. That a Deployment leads to pods, that a dead node loses them,
and that deleting a namespace empties it is each the work of one controller here. They never call
each other. The Deployment controller writes a ReplicaSet, and the ReplicaSet controller finds it,
just as if a user had written it.

Every controller has the same shape: `__init__` says which changes wake which keys, and `plan` says
what one key needs. `reconcile/__init__.py` explains it, with a whole small example.

Read in this order:

1. `service_account/controller.py`, the smallest.
2. `replica_set.py` and `deployment/`, the pattern of all workloads.
3. `garbage_collector.py`, which is what makes owner references mean something.
4. `catalog.py`, the list of them all.

Upstream: kube-controller-manager, whose controllers are in pkg/controller.
Differs: most are loaded only when the cluster first has an object for them. None resyncs on a
period; a controller that must act at a certain time sets a timer.
"""
