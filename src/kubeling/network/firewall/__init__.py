"""Carries the plan out, through nftables or iptables."""
