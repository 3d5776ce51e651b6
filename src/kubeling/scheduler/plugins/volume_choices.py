"""Carries out the choice of a volume for a claim, or of a node on which to provision one."""

from collections.abc import Mapping
from typing import NamedTuple

from kubeling.client.informer import Informer
from kubeling.machinery.objects import Key, annotations_of, name_of, revision_of, with_annotations
from kubeling.machinery.resources import (
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    Resource,
)
from kubeling.reconcile.plan import Update
from kubeling.rules import volume_matching as matching
from kubeling.scheduler.plugin import PluginError


class Choice(NamedTuple):
    node: str
    volume: str
    """Empty if one is to be provisioned."""
    revision: int
    """Of the object to be written. If it moves on and lacks our mark, somebody has undone that."""


def next_step(
    key: Key, choice: Choice, informers: Mapping[Resource, Informer]
) -> list[Update] | None:
    """None once the claim is bound, and empty while that is up to others. Raises Fault."""
    claim, node = (
        informers[PERSISTENT_VOLUME_CLAIMS].get(key),
        informers[NODES].get(("", choice.node)),
    )
    if claim is None or node is None:
        missing = f'node "{choice.node}"' if claim else f'persistentvolumeclaim "{key[1]}"'
        raise PluginError(f"failed to check binding: {missing} not found")
    if matching.is_fully_bound(claim):
        volume = informers[PERSISTENT_VOLUMES].get(("", claim["spec"]["volumeName"]))
        if volume and not matching.is_reachable_from(volume, node):
            raise PluginError(
                f'pv "{name_of(volume)}" node affinity doesn\'t match node "{choice.node}"'
            )
        return None if volume else []
    if not choice.volume:
        if annotations_of(claim).get(matching.SELECTED_NODE) == choice.node:
            return []
        if revision_of(claim) != choice.revision:
            raise PluginError(f'provisioning failed for PVC "{key[1]}"')
        marked = with_annotations(claim, {matching.SELECTED_NODE: choice.node})
        return [Update(PERSISTENT_VOLUME_CLAIMS, marked)]
    volume = informers[PERSISTENT_VOLUMES].get(("", choice.volume))
    if volume and (wanted := matching.reserved(volume, claim)) is volume:
        return []
    if volume is None or revision_of(volume) != choice.revision:
        raise PluginError(f'ClaimRef got reset for pv "{choice.volume}"')
    return [Update(PERSISTENT_VOLUMES, wanted)]
