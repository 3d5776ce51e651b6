"""A store in etcd 3.4 or later, which several control planes share.

With one process, the watch cache is always up to date. With several, another may have written a
moment ago, so only etcd can say whether a write's expected revision still holds, and a read must
first wait until the cache has caught up.

Read `keyspace` (where everything lies), `store` (writes and the watch) and `connection` (etcd's
API). `values` fits large objects in, and `quota` with `metrics` keeps a full etcd usable.

Upstream: `store` and `watcher`, in staging/src/k8s.io/apiserver/pkg/storage/etcd3.
Differs: the layout is Kubeling's own, and objects are JSON. One watch serves all resources,
where Kubernetes has one for each.
"""
