"""The group autoscaling: HorizontalPodAutoscaler, which is stored as v2 and also served as v1.

It is the one built-in kind here with two versions of different shapes in the same group. Read
v2.py, then metrics.py; v1.py and conversion.py show how an older version is served without losing
what it has no field for.

Upstream: pkg/registry/autoscaling/horizontalpodautoscaler.
Differs: v1 is converted straight to and from v2, where Kubernetes goes through an internal type.
"""
