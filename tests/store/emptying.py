"""Fills a store in the given folder, deletes all of it at once, and prints how much is left.

It is a program because the small disk exists only in a mount namespace of its own.
"""

import asyncio
import contextlib
import sys
from itertools import count
from pathlib import Path

from kubeling.store.space import Full
from kubeling.store.sqlite import SqliteStore
from tests.store.things import deletion, things, write


async def fill_and_empty(path, size):
    store, stored = SqliteStore(path), []
    with contextlib.suppress(Full):
        for number in count():
            stored.append(await store.commit(write(f"n{number}", text="x" * size)))
    await asyncio.gather(*(store.commit(deletion(each)) for each in stored))
    await store.close()
    reopened = SqliteStore(path)
    print(len(stored), len(list(things(reopened).scan())))
    await reopened.close()


if __name__ == "__main__":
    asyncio.run(fill_and_empty(Path(sys.argv[1], "state.db"), int(sys.argv[2])))
