"""The paths for machines that join: a node's view of the cluster, and a control plane's keys.

A joined node also runs the network, whose routes and NetworkPolicies need every Node and every pod.
A kubelet's rights do not reach that far. So the node view serves those cut down to their labels,
addresses and ports, and one node never learns what runs on another or with which settings.

Upstream: none; there the network's programs have service accounts of their own, and kubeadm
passes the keys on in a Secret.
"""

from collections.abc import Callable

from msgspec.structs import replace

from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers.verbs import serve_resource
from kubeling.apiserver.replies import reply
from kubeling.apiserver.routes import parse_route
from kubeling.machinery import errors
from kubeling.machinery.objects import EMPTY, Object
from kubeling.registry.controllers.peers import peer_urls
from kubeling.rules.joining import NEW_CONTROL_PLANES, NODE_VIEW
from kubeling.transport.messages import HttpResponse

_METADATA = ("name", "namespace", "uid", "resourceVersion", "labels", "deletionTimestamp")


def _only(part: Object, *fields: str) -> Object:
    return {field: part[field] for field in fields if field in part}


def _labelled(obj: Object) -> Object:
    return _only(obj, "kind", "apiVersion") | {"metadata": _only(obj["metadata"], *_METADATA)}


def _node(node: Object) -> Object:
    spec, status = node.get("spec", EMPTY), node.get("status", EMPTY)
    parts = {"spec": _only(spec, "podCIDR", "podCIDRs"), "status": _only(status, "addresses")}
    return _labelled(node) | parts


def _pod(pod: Object) -> Object:
    spec, status = pod.get("spec", EMPTY), pod.get("status", EMPTY)
    containers = {
        field: [_only(each, "name", "ports", "restartPolicy") for each in spec[field] or ()]
        for field in _only(spec, "containers", "initContainers")
    }
    return _labelled(pod) | {
        "spec": _only(spec, "nodeName", "hostNetwork") | containers,
        "status": _only(status, "phase", "podIP", "podIPs"),
    }


_REDACTIONS: dict[tuple[str, str], Callable[[Object], Object] | None] = {
    ("", "namespaces"): _labelled,
    ("", "nodes"): _node,
    ("", "pods"): _pod,
    ("", "services"): None,
    ("discovery.k8s.io", "endpointslices"): None,
    ("networking.k8s.io", "networkpolicies"): None,
    ("networking.k8s.io", "servicecidrs"): None,
}


async def serve_node_view(call: Call) -> HttpResponse:
    """Serves the cluster's settings at its root, and lists and watches below that."""
    path = call.http.path.removeprefix(NODE_VIEW)
    http = replace(call.http, path=path, headers=[])  # so it is JSON, and never a table
    if not http.path and http.method == "GET":
        return reply(http, await _settings(call))
    attributes, tail = parse_route(http, call.attributes.user)
    is_listing = attributes.verb in ("list", "watch") and not attributes.subresource
    if not is_listing or (attributes.group, attributes.resource) not in _REDACTIONS:
        raise errors.no_such_path()
    inner = replace(call, http=http, attributes=attributes, tail=tail)
    inner.redact = _REDACTIONS[attributes.group, attributes.resource]
    return await serve_resource(inner)


async def _settings(call: Call) -> Object:
    registry = call.registry
    await registry.catch_up()  # nodes take an answer as the sign of a server that works
    authority = registry.keys.authority.credential.certificate.decode()
    settings = call.node_settings
    return settings | {
        "authority": authority,
        "shared": registry.store.is_shared,
        "servers": peer_urls(registry) or settings["servers"],
    }


def serve_keys(call: Call) -> HttpResponse:
    """Hands the cluster's keys to a control plane that joins.

    A role that allows every path is not enough, and a lone control plane never gives them.
    """
    if call.attributes.verb != "post":
        raise errors.method_not_allowed()
    if NEW_CONTROL_PLANES not in call.attributes.user.groups or not call.registry.store.is_shared:
        raise errors.Forbidden("only a token from `kubeling token --control-plane` gets the keys")
    return reply(call.http, {"keys": call.registry.keys.pem.decode()})
