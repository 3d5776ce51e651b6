"""The group admissionregistration.k8s.io, with which users add their own rules to admission.

A rule is either a webhook (webhooks.py) or CEL expressions that the server evaluates itself
(policies.py). Both choose their requests with the fields in matching.py. These modules only check
the configuration; registry/admission/dynamic applies it.

Upstream: pkg/registry/admissionregistration.
Differs: only v1 is served, so there is no MutatingAdmissionPolicy.
"""
