"""The kinds of the networking.k8s.io group, but for those that hold Services' addresses."""
