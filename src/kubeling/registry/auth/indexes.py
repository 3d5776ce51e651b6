"""Indexes over the store's tables, so that no request has to scan all bindings or all pods.

An index is built on first use, and from then on follows its table's changes. So a fork or a restart
has none to copy or restore.

Upstream: none; the Node authorizer keeps a graph for this, in plugin/pkg/auth/authorizer/node.
"""

from collections.abc import Callable, Hashable, Iterable
from weakref import WeakKeyDictionary

from kubeling.machinery.objects import Key, Object, key_of
from kubeling.store import Change, Table

Indexer = Callable[[Object], Iterable[Hashable]]


class _Index:
    def __init__(self, table: Table, indexer: Indexer) -> None:
        self.entries: dict[Hashable, dict[Key, Object]] = {}
        self._indexer = indexer
        for obj in table.scan():
            self._add(obj)
        table.listen(self._follow)

    def _add(self, obj: Object) -> None:
        for entry in self._indexer(obj):
            self.entries.setdefault(entry, {})[key_of(obj)] = obj

    def _follow(self, change: Change) -> None:
        for entry in dict.fromkeys(self._indexer(change.old)) if change.old else ():
            del self.entries[entry][key_of(change.obj)]
            if not self.entries[entry]:
                del self.entries[entry]
        if not change.deleted:
            self._add(change.obj)


_indexes: WeakKeyDictionary[Table, dict[Indexer, _Index]] = WeakKeyDictionary()


def find(table: Table, indexer: Indexer, *entries: Hashable) -> list[Object]:
    """The objects for which the indexer gives any of these entries, in key order."""
    indexes = _indexes.setdefault(table, {})
    if indexer not in indexes:
        indexes[indexer] = _Index(table, indexer)
    found: dict[Key, Object] = {}
    for entry in entries:
        found.update(indexes[indexer].entries.get(entry, ()))
    return [found[key] for key in sorted(found)]
