"""The Kubernetes API over HTTP: routes, encodings, discovery and streams.

This package turns `POST /apis/apps/v1/namespaces/default/deployments` into a call on the registry,
and the result into a reply. It decides who may ask, but nothing about what a valid object is.

Read `server` first: it is the way of every request. Then:

- `routes`, `filters`, `call`: what is asked, and by whom
- `fairness`: whose request goes first
- `handlers`: the verbs, discovery and health, with `bodies` in and `replies` out
- `proxying`, `connections`, `streams`: requests that lead on to another server or to a node
- `openapi`: the schemas that clients download
- `traffic`: the counts behind /metrics

Upstream: GenericAPIServer, in staging/src/k8s.io/apiserver/pkg/server, and the handlers in
staging/src/k8s.io/apiserver/pkg/endpoints.
Differs: the components in this process do not pass through it.
"""
