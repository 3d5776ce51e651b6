"""The group flowcontrol.apiserver.k8s.io, which configures API Priority and Fairness.

A FlowSchema (flow_schema.py) sorts requests into a priority level (priority_level.py), which has a
share of the server. initial.py holds those that every cluster starts with.

Upstream: pkg/registry/flowcontrol.
Differs: the objects are checked and stored, but steer no request.
"""
