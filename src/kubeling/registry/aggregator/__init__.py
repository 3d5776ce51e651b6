"""Extension servers: programs of their own that serve a group of the API.

An APIService such as `v1beta1.custom.metrics.k8s.io` hands that version of a group to a Service.
The API server authenticates and authorizes each request as usual, and then passes it on. It shows
the front proxy's client certificate and names the user in `X-Remote-*` headers, so the extension
server never sees the user's own credentials.

Read `delegation`, which finds the server, and then `client`, by which controllers reach its
objects. Requests from outside are passed on by `apiserver/proxying.py`, and
`registry/controllers/api_service_availability.py` checks that the server is up.

Upstream: APIAggregator, in staging/src/k8s.io/kube-aggregator/pkg/apiserver.
Differs: it is no server in front of the others. Each request looks up its APIService.
"""
