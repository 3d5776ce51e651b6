"""A store that lasts as long as its process.

Nothing suspends between the check and the publication, so no other write can come between them.
"""

from kubeling.machinery.objects import Object
from kubeling.store.contract import Store, Write
from kubeling.store.watch_cache import WatchCache


class MemoryStore(Store):
    def __init__(self, cache: WatchCache | None = None) -> None:
        super().__init__(cache or WatchCache())

    async def commit(self, write: Write) -> Object:
        if refusal := self._precondition_error(write):
            raise refusal
        revision = self.cache.revision + 1
        return self.cache.publish(write.table, write.key, write.obj, revision, write.deletes)
