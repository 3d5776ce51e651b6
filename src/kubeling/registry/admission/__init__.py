"""Admission: the plugins that may change or refuse a write before it is stored.

Authorization sees only who calls which URL, and a kind's validation sees only the object. Many
rules need more. A pod must fit its namespace's quota, and gets its priority from a PriorityClass.
Each such rule is a plugin, which sees the user, the new object, the old one and the rest of the
cluster.

A write passes the chain of plugins twice. First each may `mutate` the object. Then the kind
validates it, and each plugin may `validate` the result, which none can change any more. So a rule
that must hold belongs in `validate`: a later plugin or a webhook can undo what `mutate` has
checked. Reads do not pass admission, except those that open a connection, such as `kubectl exec`.

Read `registry/rest/admission.py` for what a plugin is, `chain.py` for the order, and
`attributes.py`. Then read `taint_nodes_by_condition.py`, the smallest plugin, and
`resource_quota.py`, the one with a race. `dynamic/` has the webhooks and policies that users
configure.

Upstream: `Interface`, in staging/src/k8s.io/apiserver/pkg/admission; the plugins are in
plugin/pkg/admission.
Differs: plugins read the store's watch cache, where Kubernetes gives them informers. Of the plugins
that are off by default, such as AlwaysPullImages, only NodeRestriction exists, and it is on.
"""
