"""The TaintNodesByCondition plugin: a new node takes no pods until it is known to be ready.

The scheduler does not read a node's conditions. It reads taints, which the node lifecycle
controller derives from them. Between the creation of a Node and that controller's first look at it,
the scheduler would fill a node that may not work yet. So every Node is created with the `not-ready`
taint, and the controller removes it once the node reports `Ready`.

Upstream: `Plugin`, in plugin/pkg/admission/nodetaint.
Differs: only in structure: it makes a changed copy of the Node, where Kubernetes edits it in place.
"""

from kubeling.machinery.resources import NODES
from kubeling.registry.admission.attributes import creates, set_spec, spec_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


class TaintNodesByCondition(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        return creates(attributes, NODES)

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        spec = spec_of(attributes)
        taints = spec.get("taints", ())
        if not any(_NOT_READY.items() <= taint.items() for taint in taints):
            set_spec(attributes, spec | {"taints": [*taints, _NOT_READY]})
