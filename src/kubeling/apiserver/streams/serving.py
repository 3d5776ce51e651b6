"""What a request for a stream asks for, whether admission allows it, and which node has it.

Upstream: ExecLocation and its like, in pkg/registry/core/pod/strategy.go.
"""

from kubeling.apiserver.call import Call
from kubeling.apiserver.connections import admit_connection, agent_of, container_named
from kubeling.apiserver.routes import is_set
from kubeling.apiserver.streams.relaying import relay_ports, relay_process
from kubeling.client.node_agent import NodeAgent, Pipes, parse_ports
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, name_of
from kubeling.registry.rest import reading
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import all_containers, node_of
from kubeling.transport.messages import HttpResponse

_FLAGS = ("stdin", "stdout", "stderr", "tty")


async def serve_exec(call: Call, request: Request) -> HttpResponse:
    options = _process_options(call) | {"command": call.http.query.get("command")}
    pod, options = await _admitted(call, request, "PodExecOptions", options)
    container = container_named(pod, options.get("container", ""))
    agent, pipes = _agent(call, pod), Pipes.asked(*(flag in options for flag in _FLAGS))
    target = await agent.execute(pod, container, options.get("command") or (), pipes)
    return await relay_process(call, target, pipes)


async def serve_attach(call: Call, request: Request) -> HttpResponse:
    pod, options = await _admitted(call, request, "PodAttachOptions", _process_options(call))
    container = container_named(pod, options.get("container", ""))
    spec = next(each for each in all_containers(pod["spec"]) if each["name"] == container)
    # The process has a terminal or has none, whatever the client wishes.
    stdin, stdout, stderr = (flag in options for flag in _FLAGS[:3])
    agent, pipes = _agent(call, pod), Pipes.asked(stdin, stdout, stderr, spec.get("tty", False))
    return await relay_process(call, await agent.attach(pod, container, pipes), pipes)


async def serve_port_forward(call: Call, request: Request) -> HttpResponse:
    options = {"ports": parse_ports(call.http.query.get("ports", ()))}
    pod, options = await _admitted(call, request, "PodPortForwardOptions", options)
    return await relay_ports(call, await _agent(call, pod).forward(pod, options.get("ports", ())))


HANDLERS = {"exec": serve_exec, "attach": serve_attach, "portforward": serve_port_forward}


def _process_options(call: Call) -> Object:
    flags = {flag: is_set(call.http, flag) for flag in _FLAGS}
    return flags | {"container": call.http.parameter("container")}


async def _admitted(
    call: Call, request: Request, kind: str, options: Object
) -> tuple[Object, Object]:
    """The pod, and those of the options that are set, as admission has left them."""
    options = await admit_connection(call, request, kind, _without_unset(options))
    return await reading.get(call.registry, request), _without_unset(options)


def _without_unset(options: Object) -> Object:
    return {name: value for name, value in options.items() if value}


def _agent(call: Call, pod: Object) -> NodeAgent:
    if not node_of(pod):
        raise errors.BadRequest(f"pod {name_of(pod)} does not have a host assigned")
    agent = agent_of(call, node_of(pod))
    if not call.http.upgrade:
        raise errors.BadRequest("Upgrade request required")
    return agent
