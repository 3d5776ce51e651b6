"""A cluster inside a Python program: `kubeling.Cluster`.

A test wants plain blocking calls, but the cluster must run on between them, to answer the kubectl
or the operator that the test has started. So the cluster has an event loop on a thread of its own,
and each call crosses over to it. An async test uses `Cluster.aio`, because a blocking call would
hold up any webhook that it serves on its own loop.

`cluster` is the only module. What the calls do is in `kubeling.control`.

Upstream: `StartTestServer`, in cmd/kube-apiserver/app/testing.
Differs: that starts an API server alone, and needs an etcd. This is a whole cluster in memory.
"""
