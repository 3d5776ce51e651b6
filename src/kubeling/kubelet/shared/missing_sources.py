"""What becomes of a container that needs a Secret, a ConfigMap or a key that is not there.

It waits, as on Kubernetes. But the program that would make the Secret may be simulated, and then
it waits for ever. A simulated container reads nothing, so with `--pretend` it starts without. No
object is made up: a test that looks for the Secret finds that there is none.

Upstream: none; the kubelet lets a container start only without what is marked `optional`.
"""

from collections.abc import Iterable

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.identities import ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import Object, namespace_of
from kubeling.machinery.resources import CONFIG_MAPS, Resource
from kubeling.rules.pretence import PRETENCE, SWITCH, Pretence


class MissingSources:
    """For the containers of one pod that would read a source."""

    def __init__(self, deps: Dependencies, pod: Object, readers: Iterable[Object]) -> None:
        self._pretence = deps.manager.remember(PRETENCE, Pretence)
        self._namespace = namespace_of(pod)
        self._are_simulated = all(deps.runtime.simulates(each["image"]) for each in readers)

    def complaint(self, words: str, resource: Resource, name: str, key: str = "") -> str | None:
        """Why they must wait, with Kubernetes' `words` first. None if they start without it."""
        pretence = self._pretence
        comes_by_itself = (resource, name) == (CONFIG_MAPS, ROOT_CA_CONFIG_MAP)
        if comes_by_itself or not (self._are_simulated and pretence.is_offered):
            return words
        if not pretence.is_wanted:
            return f"{words} (to start a simulated container without it, use {SWITCH})"
        lack = f"lacked the key {key}" if key else "was missing"
        source = f"{resource.kind} {self._namespace}/{name}"
        pretence.record(f"{source} {lack}: containers started without it")
        return None
