"""Creates the objects that a script says a simulated container creates when it runs.

The real program would call the API with its pod's token. So these writes are authorized and
admitted as that pod's ServiceAccount: a script gives nobody a right that the pod lacks, and a
chart whose Role is too narrow fails here as it would on Kubernetes.

A container runs again after a crash or an upgrade, and a chart often uses one image for several
programs. So an object that exists is left as it is, and in the pod's own namespace it takes no
right to find that out.

Upstream: none; Kubernetes runs the programs.
"""

import asyncio
import contextlib

from kubeling.assembly.manifests import read_manifest
from kubeling.machinery.errors import AlreadyExists, BadRequest, NotFound
from kubeling.machinery.objects import Object, dig, namespace_of
from kubeling.machinery.resources import CRDS
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.auth.service_account_tokens import user_of_container
from kubeling.registry.rest import writing
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry

_ESTABLISHING_SECONDS = 5


async def create_objects(registry: Registry, pod: Object, container: str, manifest: str) -> None:
    """Creates them in the order given, and raises the first refusal."""
    documents = read_manifest(manifest.encode())  # as bytes, it is never taken for a path
    if not documents:
        return
    user = user_of_container(registry, pod, container)
    defined = []
    for obj, _, _ in documents:
        is_ours = (obj["apiVersion"].partition("/")[0], obj["kind"]) in defined
        kind = await _kind_of(registry, obj, _ESTABLISHING_SECONDS if is_ours else 0)
        await _create(registry, user, kind, obj, namespace_of(pod))
        if kind.resource == CRDS:
            defined.append((dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind")))


async def _kind_of(registry: Registry, obj: Object, seconds: float) -> Kind:
    """A kind is served a moment after its definition is made, so it can be waited for."""
    wanted, changed = (obj["apiVersion"], obj["kind"]), asyncio.Event()
    stop_listening = registry.kinds.listen(changed.set)
    try:
        async with asyncio.timeout(seconds):
            while not (found := [each for each in registry.kinds if each.resource[:2] == wanted]):
                await changed.wait()
                changed.clear()
    except TimeoutError:
        raise NotFound(f'no matches for kind "{wanted[1]}" in version "{wanted[0]}"') from None
    finally:
        stop_listening()
    return found[0]


async def _create(registry: Registry, user: User, kind: Kind, obj: Object, home: str) -> None:
    name, namespace = (dig(obj, "metadata", field) or "" for field in ("name", "namespace"))
    if not (isinstance(name, str) and isinstance(namespace, str)):
        raise BadRequest("metadata.name and metadata.namespace must be strings")
    resource = kind.resource
    namespace = (namespace or home) if resource.namespaced else ""
    exists = registry.store.cache.table(kind.table).get((namespace, name)) is not None
    if exists and namespace == home:
        return
    target = {"group": resource.group, "resource": resource.plural, "namespace": namespace}
    authorize(registry, AuthorizationAttributes(user, "create", **target))
    if "create" not in kind.verbs:
        raise BadRequest(f"a {resource.kind} cannot be created")
    if not exists:
        request = Request(kind, registry.release, namespace, user=user, manager="kubeling-script")
        request.field_validation = "Strict"
        with contextlib.suppress(AlreadyExists):  # another replica was quicker
            await writing.create(registry, request, obj)
