"""The loops that an API server runs for itself.

Some work belongs to the API and cannot wait for a controller manager: a CustomResourceDefinition
must become Established even under envtest, where there is none. So `--disable` leaves these
running, and every control plane runs them, leader or not. Unlike those in `kubeling.controllers`,
they are handed the registry, and some write straight to the store.

`catalog` lists them, and `bootstrap` makes what a new cluster starts with. The rest stand alone:

- `kubernetes_service`, `peers`: how pods find the API servers
- `crd` with `crd_status`, `api_service_registration`, `api_service_availability`: added kinds
- `service_repair`, `event_ttl`, `flow_schemas`: one kind each

Upstream: the controllers that kube-apiserver starts in its post-start hooks, many of them in
pkg/controlplane/controller.
Differs: they are woken by changes, where several of Kubernetes' poll.
"""
