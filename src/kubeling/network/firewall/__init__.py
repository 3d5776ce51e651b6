"""Writes the plan's rules to the kernel, through nftables or iptables.

Rewriting every rule for each change would take seconds among thousands of Services. So a back end
renders each rule as entries: chains, and members of sets. Those are counted, and a write holds only
the entries that have come or gone. That is right only while the kernel has what was last written,
so a failed write, or another program's, is followed by a full one.

Read `proxier` (the loop), `entries` and `entry_counts` (the difference), then `nftables_rules`
(rules as text) with `nftables` (running the program). The two `iptables` modules mirror those, and
`back_ends` chooses between the pairs. `drop_policy` and `firewalld` get the pods past the machine's
own firewall.

Upstream: `Proxier`, in pkg/proxy/nftables and in pkg/proxy/iptables.
Differs: one loop serves both back ends, and the same rules enforce NetworkPolicy.
"""
