"""What is true of every Kubernetes object, whatever its kind.

The API server, the controllers and the kubelet must agree on what a label selector matches, what
`1.5Gi` amounts to, and what a patch does. Those rules live here, below all of them. They do no I/O,
beyond reading the schema table. Clients parse Kubernetes' messages and rely on its quirks, so many
modules reproduce what Go does where Python's own libraries would answer differently.

Read `objects` first, since everything rests on its one rule. Then come `resources` (the names of
kinds), `errors` and `field_errors` (how a request is refused), `selectors` and `sharing`. The
subpackages follow a request's body: `encoding` parses it, `schema` checks it, `patch` applies it,
and `managed_fields` records who wrote what. The other modules each hold one kind of value.

Upstream: the library apimachinery, in staging/src/k8s.io/apimachinery.
Differs: there is no Go struct, `Scheme` or internal version. An object is a dict, and one table
describes all types.
"""
