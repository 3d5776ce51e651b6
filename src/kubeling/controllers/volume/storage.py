"""The informers that the volume controllers read, and the ways from one object to another."""

from kubeling.machinery import resources as r
from kubeling.machinery.objects import Key, Object, is_terminating, namespace_of, text_at, uid_of
from kubeling.reconcile.manager import Manager
from kubeling.rules.pod_references import claim_names
from kubeling.rules.pods import is_finished
from kubeling.rules.volume_matching import claimant_of

_STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


class Storage:
    def __init__(self, manager: Manager) -> None:
        self.claims = manager.informer(r.PERSISTENT_VOLUME_CLAIMS)
        self.volumes = manager.informer(r.PERSISTENT_VOLUMES)
        self.classes = manager.informer(r.STORAGE_CLASSES)
        self.nodes = manager.informer(r.NODES)
        self.pods = manager.informer(r.PODS)
        self.pods.expect(claims_of)

    def volume_of(self, claim: Object | None) -> Object | None:
        """The volume that the claim names, which may not point back at it."""
        return self.volumes.get(("", text_at(claim, "spec", "volumeName")))

    def claim_of(self, volume: Object) -> Object | None:
        """The very claim that the volume points at, not a later one of the same name."""
        claim = self.claims.get(claimant_of(volume) or ("", ""))
        return claim if claim and uid_of(claim) == claim_uid_of(volume) else None

    def users_of(self, claim: Key) -> list[Object]:
        """The pods that name the claim, except those that have stopped for good."""
        return [pod for pod in self.pods.find(claims_of, claim) if not _has_let_go(pod)]


def claims_of(pod: Object) -> list[Key]:
    return [(namespace_of(pod), name) for name in claim_names(pod)]


def claim_uid_of(volume: Object) -> str:
    return text_at(volume, "spec", "claimRef", "uid")


def _has_let_go(pod: Object) -> bool:
    states = (each["state"] for field in _STATUS_LISTS for each in pod["status"].get(field, ()))
    stopped = all("terminated" in state or "waiting" in state for state in states)
    return is_finished(pod) or (is_terminating(pod) and stopped)
