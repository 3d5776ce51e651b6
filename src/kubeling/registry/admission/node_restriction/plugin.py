"""The entry to NodeRestriction, which applies to users who are nodes and to nobody else.

The plugin changes nothing, but works in `mutate`: it must judge what the node sent, before later
plugins and webhooks add to that. Its rules are imported at a node's first write.

Upstream: `Plugin`, in plugin/pkg/admission/noderestriction.
Differs: the rules are generators of objections, of which the first is the refusal.
"""

from kubeling.machinery import errors
from kubeling.machinery.identities import node_name_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request


class NodeRestriction(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.operation != "CONNECT"

    def applies(self, request: Request) -> bool:
        return node_name_of(request.user) is not None

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        from kubeling.registry.admission.node_restriction.writes import objections

        request = attributes.request
        node = node_name_of(request.user)
        if not node:
            why = f'could not determine node from user "{request.user.name}"'
            raise errors.forbidden(request.resource, request.name, why)
        for why in objections(self.registry, node, attributes):
            raise errors.forbidden(request.resource, request.name, why)
