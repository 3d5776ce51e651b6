"""Containers that are processes of this machine, beside simulated ones. Nothing isolates them."""
