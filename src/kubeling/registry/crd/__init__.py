"""Custom resources: the kinds that CustomResourceDefinitions declare."""
