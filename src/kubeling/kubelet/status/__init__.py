"""A pod's status."""
