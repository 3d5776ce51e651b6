"""A kubelet writes only what is its own to say. The Node authorizer cannot see into bodies."""

from kubeling.machinery import errors
from kubeling.machinery.identities import node_name_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request


class NodeRestriction(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return attempt.operation != "CONNECT"

    def applies(self, request: Request) -> bool:
        return node_name_of(request.user) is not None

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        """It judges what the node sent, before other plugins add to that."""
        from kubeling.registry.admission.node_restriction.writes import objections

        request = attempt.request
        node = node_name_of(request.user)
        if not node:
            why = f'could not determine node from user "{request.user.name}"'
            raise errors.forbidden(request.resource, request.name, why)
        for why in objections(self.registry, node, attempt):
            raise errors.forbidden(request.resource, request.name, why)
