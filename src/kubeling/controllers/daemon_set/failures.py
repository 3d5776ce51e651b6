"""Slows the replacement of pods that keep failing on one node, such as ones its kubelet refuses.

The failed pod is left where it is, and takes its node's place, for a second at first and up to 15
minutes. The DaemonSet's other nodes are not held up.

Upstream: `failedPodsBackoff`, in pkg/controller/daemon/daemon_controller.go.
"""

from kubeling.clock.backoff import backoff_seconds
from kubeling.controllers.daemon_set.placement import target_of
from kubeling.controllers.shared.controller_ref import concerned
from kubeling.machinery.objects import Object, is_terminating, name_of, uid_of
from kubeling.machinery.resources import DAEMON_SETS, NODES, PODS
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import phase_of

_FIRST_DELAY, _LONGEST_DELAY = 1.0, 900.0

_Removals = tuple[float, int]
"""When a failed pod was last removed, and how many have been in a row."""


class FailedPodBackoff:
    def __init__(self, manager: Manager) -> None:
        self._clock = manager.clock
        self._removals: dict[str, dict[str, _Removals]] = manager.remember("daemon-failures", dict)
        """By the uid of the DaemonSet, and then by node."""
        self._sets = manager.informer(DAEMON_SETS)
        self._sets.on_change(self._forget_outdated)
        manager.informer(NODES).on_change(self._forget_lost_node)
        manager.informer(PODS).on_change(self._note_removal)

    def held_until(self, daemon_set: Object, node: str) -> float:
        """The time before which a failed pod on this node is not to be removed."""
        then, count = self._removals.get(uid_of(daemon_set), {}).get(node, (0.0, 0))
        return then + backoff_seconds(count, _FIRST_DELAY, _LONGEST_DELAY) if count else 0

    def _note_removal(self, old: Object | None, new: Object | None) -> None:
        if old is None or phase_of(old) != "Failed" or is_terminating(old):
            return
        if new is None or is_terminating(new):
            for key in concerned(self._sets, old):
                if daemon_set := self._sets.get(key):
                    self._lengthen(daemon_set, target_of(old))

    def _lengthen(self, daemon_set: Object, node: str) -> None:
        now, by_node = self._clock.now(), self._removals.setdefault(uid_of(daemon_set), {})
        then, count = by_node.get(node, (0.0, 0))
        forgiven = now - then > 2 * _LONGEST_DELAY
        by_node[node] = (now, 1 if forgiven else count + 1)

    def _forget_outdated(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or new["spec"] != old["spec"]):
            self._removals.pop(uid_of(old), None)

    def _forget_lost_node(self, old: Object | None, new: Object | None) -> None:
        if old and new is None:
            for by_node in self._removals.values():
                by_node.pop(name_of(old), None)
