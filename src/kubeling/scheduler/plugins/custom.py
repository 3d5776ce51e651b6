"""A user's plugin: a class with `filter`, `score` or both, which sees one node at a time."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kubeling.machinery.objects import Object, deep_copy, key_of
from kubeling.scheduler.changes import Cause
from kubeling.scheduler.plugin import (
    MAX_SCORE,
    Applicant,
    Objection,
    Plugin,
    PluginError,
    World,
    node_by_node,
)
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.view import TableView

_Score = int | float | np.integer | np.floating | None
_log = logging.getLogger(__name__)


class Custom(Plugin):
    """Its `args` are the user's object. That gets copies, so it cannot damage what is stored."""

    wakes_on = tuple(Cause)

    def __init__(self, name: str, args: Any, world: World) -> None:
        super().__init__(name, args, world)
        self._copies: dict[int, tuple[Object, Object]] = {}

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        def reasons(row: int) -> list[str]:
            reason = self._call("filter", pod, view, row)
            if reason is not None and not (reason and isinstance(reason, str)):
                raise PluginError(
                    f'plugin "{self.name}" must return a reason or None, not {reason!r}'
                )
            return [reason] if reason else []

        return node_by_node(among, reasons, lasting=False)

    def score(self, pod: Applicant, rows: Rows) -> Column | None:
        view = TableView(self.table)
        scores = [self._call("score", pod, view, row) for row in rows.tolist()]
        if all(score is None for score in scores):
            return None
        for score in scores:
            if not isinstance(score, _Score) or not 0 <= (score or 0) <= MAX_SCORE:
                limits = f"it should in the range of [0, {MAX_SCORE}]"
                raise PluginError(
                    f'plugin "{self.name}" returns an invalid score {score!r}, {limits}'
                )
        return np.array([int(score or 0) for score in scores], np.int64)

    def _call(self, method: str, pod: Applicant, view: TableView, row: int) -> Any:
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
    yield from map(deep_copy, sorted((each.pod for each in view.residents(row)), key=key_of))
