"""The machine beneath the pods: its bridge, routes, forwarding and connection tracking.

Kubernetes demands that every pod reach every other under its own address. So each node has a range
of addresses and a bridge for its pods, and a route to each other node's range. The machine may be
somebody's laptop, so nothing of its own is overwritten: a range that clashes is refused, and what
is changed is noted, to be put back.

Read `bridge` (one node), then `routes`, `router` and `tunnel` (several). `survey` reads the
machine's state, `forwarding` lets it route, and `netfilter` speaks to the kernel directly.
`routed_bridge` is for a rootless node.

Upstream: none; a CNI provider such as flannel or kindnet does this job.
Differs: it is built in, and leaves `net.ipv4.ip_forward` alone.
"""
