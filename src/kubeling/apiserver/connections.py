"""What the subresources that lead on to a node or a pod have in common.

Upstream: ConnectResource, in staging/src/k8s.io/apiserver/pkg/endpoints/handlers/rest.go.
"""

from kubeling.apiserver.call import Call
from kubeling.client.node_agent import NodeAgent
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import NODES
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import all_containers


async def admit_connection(call: Call, request: Request, kind: str, options: Object) -> Object:
    """Runs admission on a CONNECT, with the options as its object. Returns them as admitted."""
    obj = {"apiVersion": "v1", "kind": kind, **options}
    attributes = AdmissionAttributes("CONNECT", request, obj)
    await call.registry.admission.mutate(attributes)
    await call.registry.admission.validate(attributes)
    return attributes.obj or options


def agent_of(call: Call, node: str) -> NodeAgent:
    """The node's kubelet. Raises 404 if there is no such node, and 503 if it cannot be called."""
    if agent := call.registry.nodes.find_agent(node):
        return agent
    if call.registry.table(NODES).get(("", node)) is None:
        raise errors.not_found(NODES, node)
    raise errors.ServiceUnavailable(f'node "{node}" reports no address and port of a kubelet')


def container_named(pod: Object, name: str) -> str:
    """The container that a request means, which may leave it out if there is only one."""
    names = [container["name"] for container in pod["spec"]["containers"]]
    if not name and len(names) > 1:
        choices = " ".join(container["name"] for container in all_containers(pod["spec"]))
        raise errors.BadRequest(
            f"a container name must be specified for pod {name_of(pod)}, choose one of: [{choices}]"
        )
    if name and all(container["name"] != name for container in all_containers(pod["spec"])):
        raise errors.BadRequest(f"container {name} is not valid for pod {name_of(pod)}")
    return name or names[0]
