"""The retained revisions of one object and who wrote them, for `kubeling history`.

Upstream: none; Kubernetes has no such path, and its audit log comes closest.
"""

from kubeling.apiserver.call import Call
from kubeling.apiserver.replies import reply
from kubeling.machinery.errors import not_found
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.times import timestamp
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.store import Change, Table
from kubeling.transport.messages import HttpResponse


def serve_history(call: Call) -> HttpResponse:
    kind = call.registry.kinds.named(call.http.parameter("resource"))
    resource, name = kind.resource, call.http.parameter("name")
    namespace = call.http.parameter("namespace") if resource.namespaced else ""
    # It shows no more of the object than a watch from an old revision would.
    target = {"group": resource.group, "resource": resource.plural, "namespace": namespace}
    watching = AuthorizationAttributes(call.attributes.user, "watch", name=name, **target)
    authorize(call.registry, watching)
    table, key = call.registry.store.cache.table(kind.table), (namespace, name)
    changes = [each for each in table.changes_since(table.horizon) if key_of(each.obj) == key]
    before = changes[0].old if changes else table.get(key)
    if not changes and not before:
        raise not_found(resource, name)
    return reply(call.http, {"before": before, "changes": [_entry(table, c) for c in changes]})


def _entry(table: Table, change: Change) -> Object:
    entry = {"revision": change.revision, "object": change.obj, "deleted": change.deleted}
    if author := table.authors.get(change.revision):
        entry |= {"user": author.user, "manager": author.manager, "time": timestamp(author.time)}
    return entry
