"""What Kubeling serves on the API's port besides Kubernetes: the simulation's own JSON API.

Most operators are written in Go, and most charts are tested from a shell. Neither can call a
`Cluster`, but both can already reach the API server, and are known to it. So what only a simulation
can do is offered there too, behind the same authentication and RBAC.

`offering` attaches it to a server. `sim_api` is the API, and `arguments` reads its requests. What
the operations do is in `kubeling.control`.

Upstream: none; Kubernetes has nothing like it.
Differs: these paths name no resource, so roles grant them by `nonResourceURLs`.
"""
