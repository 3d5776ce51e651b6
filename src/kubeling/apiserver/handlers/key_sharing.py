"""Hands the cluster's keys to a control plane that joins."""

from kubeling.apiserver.call import Call
from kubeling.apiserver.replies import reply
from kubeling.machinery import errors
from kubeling.rules.joining import NEW_CONTROL_PLANES
from kubeling.transport.messages import HttpResponse


def serve_keys(call: Call) -> HttpResponse:
    """A role that allows every path is not enough, and a lone control plane never gives them."""
    if call.access.verb != "post":
        raise errors.method_not_allowed()
    if NEW_CONTROL_PLANES not in call.access.user.groups or not call.registry.store.is_shared:
        raise errors.Forbidden("only a token from `kubeling token --control-plane` gets the keys")
    return reply(call.http, {"keys": call.registry.keys.pem.decode()})
