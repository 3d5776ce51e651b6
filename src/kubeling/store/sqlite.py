"""A store on one machine's disk. Writes that arrive during one flush share the next."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubeling.clock.turns import PER_PASS
from kubeling.model.objects import Object
from kubeling.store.contract import Store, StoreError, Write, stored_bytes
from kubeling.store.sqlite_file import MAX_BATCH, StateFile, row_for

_Pending = tuple[Write, asyncio.Future[Object]]


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._file = StateFile(path)
        super().__init__(self._file.contents)
        self._last_revision = self.mirror.revision
        self._waiting: deque[_Pending] = deque()
        self._flusher: asyncio.Task[None] | None = None
        self._failure = ""
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="kubeling-sqlite")

    async def commit(self, write: Write) -> Object:
        outcome: asyncio.Future[Object] = asyncio.get_running_loop().create_future()
        self._waiting.append((write, outcome))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush_all())
        try:
            return await outcome
        finally:
            del outcome  # it may hold an error, whose traceback holds this frame

    async def check(self) -> None:
        if self._failure:
            raise StoreError(self._failure)

    async def close(self) -> None:
        if self._flusher:
            await self._flusher
        self._thread.shutdown()
        self._file.close()

    async def _flush_all(self) -> None:
        try:
            while self._waiting:
                if batch := self._next_batch():
                    await self._flush(batch)
        finally:
            self._flusher = None

    def _next_batch(self) -> list[_Pending]:
        batch: dict[object, _Pending] = {}
        later: list[_Pending] = []
        while self._waiting and len(batch) < MAX_BATCH:
            write, outcome = pending = self._waiting.popleft()
            if outcome.cancelled():
                continue
            if (write.table, write.key) in batch:
                later.append(pending)  # it can be judged only once its rival is published
            elif obstacle := self._obstacle(write):
                outcome.set_exception(obstacle)
            else:
                batch[write.table, write.key] = pending
        self._waiting.extendleft(reversed(later))
        return list(batch.values())

    async def _flush(self, batch: list[_Pending]) -> None:
        # A failed flush may still have reached the disk, so its revisions are never used again.
        first = self._last_revision + 1
        self._last_revision += len(batch)
        try:
            rows = [row_for(write, revision) for revision, (write, _) in enumerate(batch, first)]
            await asyncio.get_running_loop().run_in_executor(self._thread, self._file.write, rows)
        except Exception as error:
            self._failure = str(error)
            for _, outcome in batch:
                if not outcome.cancelled():
                    outcome.set_exception(error)
            return
        self._failure = ""
        for (revision, *_, body, _), (write, outcome) in zip(rows, batch, strict=True):
            table, key, size = write.table, write.key, len(body or stored_bytes(write.obj))
            stored = self.mirror.publish(table, key, write.obj, revision, write.deletes, size)
            if not outcome.cancelled():
                outcome.set_result(stored)
            if (revision - first + 1) % PER_PASS == 0:
                await asyncio.sleep(0)  # each result wakes a writer, which goes on to more work
