"""The group events.k8s.io, which serves the core group's Events in a newer form.

Upstream: pkg/registry/events.
Differs: objects are converted straight to and from the core form, not through an internal type.
"""
