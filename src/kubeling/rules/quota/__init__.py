"""The rules of ResourceQuota, on which admission and the controller must agree.

Admission adds what a new object uses to a quota's `status.used`, and refuses it beyond the limit.
The controller counts all objects anew, which is how a deleted one gives its share back. If the two
measured differently, the total would jump at each recount.

Read `usage` (what an object uses), then `scopes` (which quotas that counts against).

Upstream: the evaluators, in pkg/quota/v1/evaluator/core.
Differs: one function serves every resource, where upstream registers an evaluator for each.
"""
