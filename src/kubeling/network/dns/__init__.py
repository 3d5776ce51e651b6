"""Cluster DNS, as the Kubernetes DNS specification 1.1.0 has it."""
