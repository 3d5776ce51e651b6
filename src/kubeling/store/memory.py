"""A store that lasts as long as its process."""

from kubeling.machinery.objects import Object
from kubeling.store.contract import Store, Write
from kubeling.store.watch_cache import WatchCache


class MemoryStore(Store):
    def __init__(self, cache: WatchCache | None = None) -> None:
        super().__init__(cache or WatchCache())

    async def commit(self, write: Write) -> Object:
        if obstacle := self._obstacle(write):
            raise obstacle
        revision = self.cache.revision + 1
        return self.cache.publish(write.table, write.key, write.obj, revision, write.deletes)
