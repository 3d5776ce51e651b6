"""The objects that every cluster has from its first moment."""

import asyncio
import contextlib
from collections.abc import Iterator

from kubeling.model.names import generate_uid
from kubeling.model.objects import Object, key_of, with_metadata
from kubeling.model.resources import NAMESPACES
from kubeling.registry.registry import Registry
from kubeling.store import Write, WriteConflict

_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


async def ensure_system_objects(registry: Registry) -> None:
    """Creates the missing ones in one flush. They are complete, so they skip the write path."""
    tables = {kind.resource[:2]: kind.table for kind in registry.kinds}
    writes = []
    for obj in system_objects(registry):
        table = tables[obj["apiVersion"], obj["kind"]]
        if not registry.store.mirror.table(table).get(key_of(obj)):
            born = {"uid": generate_uid(registry.random), "creationTimestamp": registry.timestamp()}
            writes.append(Write(table, key_of(obj), with_metadata(obj, **born), 0))
    await asyncio.gather(*(_unless_taken(registry, write) for write in writes))


async def _unless_taken(registry: Registry, write: Write) -> None:
    with contextlib.suppress(WriteConflict):  # another control plane is starting too
        await registry.store.commit(write)


def system_objects(registry: Registry) -> Iterator[Object]:
    for name in _NAMESPACES:
        yield NAMESPACES.type_meta | {
            "metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}},
            "spec": {"finalizers": ["kubernetes"]},
            "status": {"phase": "Active"},
        }
    for kind in registry.kinds:
        yield from kind.system_objects(registry)
