"""The group policy, whose one stored kind is PodDisruptionBudget.

Upstream: pkg/registry/policy.
Differs: only v1 is served. Eviction, which is of this group too, is in pod/eviction.py.
"""
