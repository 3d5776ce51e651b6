"""This machine as a node with real containers."""
