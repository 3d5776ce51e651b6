"""Carries out the choice of a volume for a claim, or of a node on which to provision one.

The scheduler makes only the first write: it points the volume's `claimRef` at the claim, or notes
the selected node on the claim. The PersistentVolume controller or a provisioner does the rest. A
provisioner that fails removes the note, and the pod is then scheduled anew.

Upstream: `BindPodVolumes`, in pkg/scheduler/framework/plugins/volumebinding/binder.go.
"""

from typing import NamedTuple

from kubeling.machinery.objects import Key, annotations_of, name_of, revision_of, with_annotations
from kubeling.machinery.resources import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from kubeling.reconcile.plan import Update
from kubeling.rules import volume_matching as matching
from kubeling.scheduler.framework import Informers, PluginError


class Choice(NamedTuple):
    """What is reserved for one claim."""

    node: str
    volume: str
    """Empty if one is to be provisioned."""
    revision: int
    """Of the object to write, when it was chosen. A later one without our write ends the choice."""


def next_step(key: Key, choice: Choice, informers: Informers) -> list[Update] | None:
    """The writes that a claim needs: none while it is up to others, and None once it is bound.

    Raises PluginError if the choice can no longer be carried out.
    """
    claim = informers[PERSISTENT_VOLUME_CLAIMS].get(key)
    node = informers[NODES].get(("", choice.node))
    if claim is None or node is None:
        missing = f'node "{choice.node}"' if claim else f'persistentvolumeclaim "{key[1]}"'
        raise PluginError(f"failed to check binding: {missing} not found")
    if matching.is_fully_bound(claim):
        volume = informers[PERSISTENT_VOLUMES].get(("", claim["spec"]["volumeName"]))
        if volume and not matching.is_reachable_from(volume, node):
            mismatch = f'node affinity doesn\'t match node "{choice.node}"'
            raise PluginError(f'pv "{name_of(volume)}" {mismatch}')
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
