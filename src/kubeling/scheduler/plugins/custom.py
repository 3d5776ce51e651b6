"""Runs a user's plugin: a class with `filter`, `score` or both, named as `module:Class`.

A user should not have to learn the column table to try a rule such as "one tenant to a node". So
this adapter calls the user's methods once for each node, with the pod, the node and the pods on it
as plain dicts. They get copies, because the originals are the stored objects themselves.

Nothing tells what such a plugin reads. So every change to a node or a placed pod retries the pods
that it rejected, and a profile that has one takes no short cut for twins.

Upstream: `WithPlugin`, in cmd/kube-scheduler/app/server.go, which adds a plugin at compile time.
Differs: the class is imported at the start. It cannot sort the queue, reserve, permit or bind.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kubeling.machinery.objects import Object, deep_copy, key_of
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.framework import (
    MAX_SCORE,
    Handle,
    Plugin,
    PluginError,
    PodInfo,
    Rejection,
    node_by_node,
)
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.view import TableView

_Score = int | float | np.integer | np.floating | None
_log = logging.getLogger(__name__)


class Custom(Plugin):
    """The adapter, whose `args` are the instance of the user's class."""

    events_to_register = tuple(Cause)

    def __init__(self, name: str, args: Any, handle: Handle) -> None:
        super().__init__(name, args, handle)
        self._copies: dict[int, tuple[Object, Object]] = {}

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        def reasons(row: int) -> list[str]:
            reason = self._call("filter", pod, view, row)
            if reason is not None and not (reason and isinstance(reason, str)):
                problem = f"must return a reason or None, not {reason!r}"
                raise PluginError(f'plugin "{self.name}" {problem}')
            return [reason] if reason else []

        return node_by_node(among, reasons, unresolvable=False)

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        view = TableView(self.table)
        scores = [self._call("score", pod, view, row) for row in rows.tolist()]
        if all(score is None for score in scores):
            return None
        for score in scores:
            if not isinstance(score, _Score) or not 0 <= (score or 0) <= MAX_SCORE:
                limits = f"it should in the range of [0, {MAX_SCORE}]"
                problem = f"returns an invalid score {score!r}, {limits}"
                raise PluginError(f'plugin "{self.name}" {problem}')
        return np.array([int(score or 0) for score in scores], np.int64)

    def _call(self, method: str, pod: PodInfo, view: TableView, row: int) -> Any:
        node = self.nodes.at(row)
        if row not in self._copies or self._copies[row][0] is not node:
            self._copies[row] = node, deep_copy(node)
        own = pod.once(self, lambda: deep_copy(pod.pod))
        try:
            return getattr(self.args, method)(own, self._copies[row][1], _pods_on(view, row))
        except Exception as error:
            _log.warning("%s.%s raised an exception", self.name, method, exc_info=True)
            point = method.capitalize()
            raise PluginError(f'running {point} plugin "{self.name}": {error!r}') from None


def _pods_on(view: TableView, row: int) -> Iterator[Object]:
    """A generator, so that nothing is copied for a plugin that never looks at the pods."""
    yield from map(deep_copy, sorted((each.pod for each in view.pods(row)), key=key_of))
