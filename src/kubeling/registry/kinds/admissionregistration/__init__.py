"""The group admissionregistration.k8s.io."""

from kubeling.registry.kind import Kind
from kubeling.registry.kinds.admissionregistration.policies import BINDING, POLICY
from kubeling.registry.kinds.admissionregistration.webhooks import MUTATING, VALIDATING

KINDS: tuple[Kind, ...] = (MUTATING, POLICY, BINDING, VALIDATING)
