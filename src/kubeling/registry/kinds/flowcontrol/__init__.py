"""The group flowcontrol.apiserver.k8s.io, which configures API Priority and Fairness.

A FlowSchema (flow_schema.py) sorts requests into a priority level (priority_level.py), which has a
share of the server. initial.py holds those that every cluster starts with, and
`apiserver/fairness` steers requests by them.

Upstream: pkg/registry/flowcontrol.
Differs: `lendablePercent` is checked and stored, but no level lends its seats.
"""
