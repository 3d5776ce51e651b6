"""A store that lasts as long as its process."""

from kubeling.machinery.objects import Object
from kubeling.store.contract import Store, Write
from kubeling.store.watch_cache import Mirror


class MemoryStore(Store):
    def __init__(self, mirror: Mirror | None = None) -> None:
        super().__init__(mirror or Mirror())

    async def commit(self, write: Write) -> Object:
        if obstacle := self._obstacle(write):
            raise obstacle
        revision = self.mirror.revision + 1
        return self.mirror.publish(write.table, write.key, write.obj, revision, write.deletes)
