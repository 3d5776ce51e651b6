"""How packets find pods: the pod network, Services, NetworkPolicy and cluster DNS.

A Service's cluster IP belongs to no machine. A connection to 10.96.0.20:80 reaches a pod only
because the kernel of the client's node rewrites the address, and this package keeps the rules that
say how. No packet of such a connection passes through Python, so pods go on reaching each other
while Kubeling is down. Only DNS is answered here. A simulated node has no network, and runs none of
this; its cluster has only `load_balancers`.

Read `node` first, which starts the pieces. `plan` turns objects into rules, and `firewall` writes
those to the kernel. `host` makes the bridge and the routes, and `dns` answers queries. `site` and
`slices` are what they share, and `removal` undoes it all. `loopback_ports` is for a rootless node.
`health_checks` and `proxy_health` answer outside load balancers.

Upstream: kube-proxy, in pkg/proxy. The pod network, NetworkPolicy and DNS are add-ons there: a CNI
provider and CoreDNS.
Differs: all of them run inside the node's process, instead of as pods. It is IPv4 only, and there
is no IPVS mode.
"""
