"""The generic registry: what a kind is, and the verbs that work on any kind.

Creating a Deployment and creating a ConfigMap differ only in their defaults and rules. So a kind is
a short declaration, and each verb is written once, for built-in and custom kinds alike.

Read the declarations first. Each imports only those before it:

- `kind`: a `Kind`, and a `Request` about one; `columns` is what `kubectl get` prints
- `catalog`: the kinds that are served
- `attributes`, `registry`: what admission is shown, and all that the verbs work on
- `admission`, `special_kinds`: plugins and kinds that are handed the registry

Then the verbs:

- `writing`: create and update, which is the heart; `bodies` is its first step
- `reading`, `watching`: get, list and watch, with `list_options`
- `deleting`: finalizers and grace periods
- `patching`, `applying`: edits of the latest state, which end in `writing`
- `managed_fields`, `scale_managed_fields`, `last_applied`: who owns which field

`outbound` and `locating` find the servers that the API server itself calls, and
`simulated_servers` those that it may stand in for.

Upstream: Store, in staging/src/k8s.io/apiserver/pkg/registry/generic/registry/store.go.
Differs: objects stay in their wire form, and there is no internal version. Decoding, field
ownership and mutating admission happen here, where Kubernetes does them in its HTTP handlers.
"""
