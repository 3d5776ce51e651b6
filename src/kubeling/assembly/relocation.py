"""Notices that the machine has moved to another address, as when DHCP gives it a new one.

The old address is in the serving certificate and in the Node's status. Instead of mending each
place, the process stops its components and starts them again.
"""

import asyncio
import errno
import logging
import socket
from collections.abc import Awaitable, Callable

_CHECK_SECONDS = 2
_log = logging.getLogger(__name__)


async def until_moved(address: str | None, find: Callable[[], Awaitable[str | None]]) -> None:
    """Returns once the machine lacks that address, and `find` gives another."""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if not (address and _is_ours(address)) and (new := await find()) and new != address:
            _log.info("this machine's address is now %s, so Kubeling starts anew with it", new)
            return


def _is_ours(address: str) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind((address, 0))
    except OSError as error:
        return error.errno != errno.EADDRNOTAVAIL
    return True
