"""The objects that every cluster has from its first moment."""

from kubeling.model.resources import NAMESPACES
from kubeling.registry import writing
from kubeling.registry.registry import Registry

_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


async def ensure_system_objects(registry: Registry) -> None:
    for name in _NAMESPACES:
        if not registry.table(NAMESPACES).get(("", name)):
            await writing.create(
                registry, registry.request(NAMESPACES), {"metadata": {"name": name}}
            )
