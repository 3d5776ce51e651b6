"""Configuration and wiring: the only package that knows every component.

The components do not import each other. They meet only through objects in the API, as in
Kubernetes, and somebody has to build each one and hand it a client. `kubeling up`, `Cluster` and
the envtest stand-in all do that through `Assembly`:

- `kubeling.store` keeps the objects, as etcd does.
- `kubeling.registry` is the API without HTTP, and `kubeling.apiserver` puts HTTPS in front of it.
- `kubeling.controllers`, `kubeling.scheduler` and `kubeling.kubelet` act on the objects.

Read `assembly` first, then `components` (which controllers run), `machines` (which nodes there
are), `endpoint` (where the API listens) and `configuration` (what `--config` says).

Upstream: the `app` packages of cmd/kube-apiserver, cmd/kube-controller-manager, cmd/kube-scheduler
and cmd/kubelet.
Differs: all run on one event loop, share their informers, and call the registry without HTTP.
"""
