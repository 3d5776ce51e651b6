"""Notices that the machine's clock has been corrected, as NTP does soon after a first boot.

Certificates and ServiceAccount tokens say from when and until when they hold. Those that were
issued by a wrong clock are refused once it is right, so the cluster starts anew and issues others.
"""

import asyncio
import logging
import time

_CHECK_SECONDS = 2
_HARMLESS_STEP = 60
"""As far as a token may seem to come from the future."""
_log = logging.getLogger(__name__)


async def until_corrected(since: float, authority_ends: float) -> None:
    """A step forward ages all but the authority as time would, and `renewal.py` sees to that."""
    before = since
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        now = time.time()
        if now < before - _HARMLESS_STEP or before < authority_ends <= now:
            _log.info("the clock has been set, so Kubeling starts anew, with new certificates")
            return
        before = now
