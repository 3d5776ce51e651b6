"""Custom resources: the kinds that CustomResourceDefinitions declare.

A user creates a definition for `widgets.example.com`, and a moment later `kubectl get widgets`
works. No code is written for it. The definition holds an OpenAPI schema, from which this package
makes a `Kind`, so widgets take the same write path as pods. The schema says which fields are kept,
what their defaults are and which values are valid.

The trap is that a definition can change while its objects exist. Old objects are not rewritten. So
they are pruned and defaulted when they are read, and an update is not refused for a value that it
leaves as it was.

Read `schema.py` and `kind.py` first. A write then goes through `coercion.py` and `validation.py`,
which uses `place.py`, `values.py` and `rules.py`. `versions.py` and `conversion.py` serve several
versions. `definition/` is the kind CustomResourceDefinition itself, and
`registry/controllers/crd.py` starts and stops serving what it declares.

Upstream: `crdHandler`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver.
Differs: Kubernetes serves custom resources from a second API server inside kube-apiserver. Here
they are kinds in the one registry.
"""
