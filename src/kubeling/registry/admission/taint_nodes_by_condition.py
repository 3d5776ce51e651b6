"""A new node takes no pods until the node lifecycle controller has seen its conditions."""

from kubeling.machinery.resources import NODES
from kubeling.registry.admission.attributes import creates, set_spec, spec_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


class TaintNodesByCondition(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return creates(attempt, NODES)

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        spec = spec_of(attempt)
        taints = spec.get("taints", ())
        if not any(_NOT_READY.items() <= taint.items() for taint in taints):
            set_spec(attempt, spec | {"taints": [*taints, _NOT_READY]})
