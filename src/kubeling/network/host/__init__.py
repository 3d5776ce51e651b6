"""The machine beneath the pods: its links, routes, forwarding and connection tracking."""
