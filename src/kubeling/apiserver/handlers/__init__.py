"""Serves an authorized request: a verb on a resource, or one of the other paths.

For a resource, start at `verbs`, which calls the registry. It reads the query with `options` and
shapes the result with `presenting`. `lists` and `watches` stream their replies, `large_bodies`
guards writes, and `logs` and `workload_proxy` lead on to a node or a pod.

For any other path, start at `paths`. It leads to `discovery` and `aggregated_discovery`, `openapi`,
`health` and `metrics`, and to Kubeling's own `history` and `joining`.

Upstream: the handlers in staging/src/k8s.io/apiserver/pkg/endpoints/handlers.
Differs: no route is installed for a kind. One handler looks the kind up on each request.
"""
