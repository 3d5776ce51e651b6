"""What every request passes before it is served.

Read `authentication`, which finds the user; `impersonation`, which lets that user act as another;
`audit`, which writes the request down; and `limits`, which bounds its time. Authorization is in
`registry/auth`, since admission and the access reviews ask it too.

Upstream: the filters in staging/src/k8s.io/apiserver/pkg/endpoints/filters and
staging/src/k8s.io/apiserver/pkg/server/filters.
Differs: they are functions that `server` calls in turn, not handlers that wrap each other.
"""
