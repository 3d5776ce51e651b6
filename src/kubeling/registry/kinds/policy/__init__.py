"""The kinds of the policy group."""

from kubeling.registry.kinds.policy.disruption_budget import DISRUPTION_BUDGET

KINDS = (DISRUPTION_BUDGET,)
