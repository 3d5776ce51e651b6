"""Holds every request of a component against its default role, in whichever test makes it.

In the API server's process nobody is authorized. But the same controllers can run against a real
API server, and a role is also what tells an administrator what a component may do.
"""

from functools import wraps

from kubeling.machinery.objects import key_in
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.client import LocalClient

# By method: the verb, the namespace and name, and the subresource, from the method's arguments.
_REQUESTS = {
    "get": lambda key, subresource="": ("get", key, subresource),
    "list": lambda namespace="", **_: ("list", (namespace, ""), ""),
    "query": lambda key, subresource, _: ("get" if key[1] else "list", key, subresource),
    "create": lambda obj, subresource="": ("create", key_in(obj), subresource),
    "update": lambda obj, subresource="": ("update", key_in(obj), subresource),
    "patch": lambda key, _, patch_type=None, subresource="": ("patch", key, subresource),
    "delete": lambda key, options=None: ("delete", key, ""),
}


def note_refusals(monkeypatch):
    """Returns a set that gains the refusal of each request that its sender's role forbids."""
    refusals = set()

    def checking(method, read):
        @wraps(method)
        def checked(client, resource, *arguments, **options):
            verb, (namespace, name), subresource = read(*arguments, **options)
            asked = AuthorizationAttributes(
                client._identity.user,
                verb,
                group=resource.group,
                resource=resource.plural,
                subresource=subresource,
                namespace=namespace,
                name=name if verb != "create" or subresource else "",
            )
            if not (decision := decide(client._registry, asked)).allowed:
                refusals.add(asked.refusal(decision.reason).message)
            return method(client, resource, *arguments, **options)

        return checked

    for name, read in _REQUESTS.items():
        monkeypatch.setattr(LocalClient, name, checking(getattr(LocalClient, name), read))
    return refusals
