"""What `kubeling status` and `down --delete` ask the cluster about a joined node."""

import asyncio
import contextlib
from collections.abc import Iterable

from kubeling.daemon.joining.enrolment import client_of
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import JoinedFacts
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, PERSISTENT_VOLUMES, PODS

_PATIENCE_SECONDS = 10


async def node_lines(
    state: StateDir, name: str, joined: JoinedFacts
) -> tuple[dict[str, str], Object | None]:
    """The lines of `kubeling status` for this node, and its Node if that can be read."""
    lines = {"server": joined.servers[0]}
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            client_of(joined, state.node_identity.read_bytes()) as client,
        ):
            node = await client.get(NODES, ("", name))
            pods = await client.list(PODS, fields=f"spec.nodeName={name}")
    except (ApiError, TimeoutError) as error:
        return lines | {"node": f"{name}, state unknown ({str(error) or 'no answer'})"}, None
    ready = sum(condition_holds(pod, "Ready") for pod in pods)
    lines["node"] = f"{name}, {'ready' if condition_holds(node, 'Ready') else 'not ready'}"
    return lines | {"pods": f"{ready} of {len(pods)} ready"}, node


async def volumes_named(state: StateDir, joined: JoinedFacts, names: Iterable[str]) -> list[Object]:
    """The PersistentVolumes of these names that the node may read: those of its own pods."""
    volumes = []
    with contextlib.suppress(TimeoutError):
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            client_of(joined, state.node_identity.read_bytes()) as client,
        ):
            for name in names:
                with contextlib.suppress(ApiError):
                    volumes.append(await client.get(PERSISTENT_VOLUMES, ("", name)))
    return volumes
