"""Runs the pods that are bound to a node, and reports on them and on the node."""
