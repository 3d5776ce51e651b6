"""Turns objects into rules, which say where packets go in terms that suit any back end.

A Service with two ready pods becomes "forward 10.96.0.20:80 to one of these two endpoints". Traffic
policies, topology hints and selectors are all settled here, without I/O. So nftables and iptables
cannot disagree about them, and a test needs no kernel.

Read `rules` (the vocabulary), then `services`, `policies` and `dns` (pure functions from objects to
rules), and last `planner`, which knows what to plan again after a change.

Upstream: the change trackers and `CategorizeEndpoints`, in pkg/proxy.
Differs: each of kube-proxy's back ends goes from Services to its own rules, with no shared form
between. NetworkPolicy is not its job.
"""
