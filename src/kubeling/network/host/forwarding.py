"""Lets the machine's links forward for the pods, and notes which did not, to put them back.

`net.ipv4.ip_forward` is left alone: writing it resets settings of every link, beyond recall.
"""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from kubeling.runtime.containerd.layout import Layout

_LINKS = Path("/proc/sys/net/ipv4/conf")
_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)


def set_link_option(link: str, option: str, value: int) -> None:
    with contextlib.suppress(FileNotFoundError):  # a link may go at any time
        (_LINKS / link / option).write_text(str(value))


class Forwarding:
    def __init__(self, layout: Layout) -> None:
        self._record = layout.network / "forwarding.json"
        self._opened: list[str] = []
        self.waiting: frozenset[str] = frozenset()
        """Links that are to forward as soon as the rules keep others from routing through them."""
        if self._record.exists():
            self._opened = json.loads(self._record.read_text())

    def request(self, links: Iterable[str]) -> None:
        """Notes which of these links do not forward yet. They wait for `turn_on`."""
        closed = [name for name in links if _PLAIN_NAME.fullmatch(name) and not _forwards(name)]
        if closed:
            self._opened = sorted({*self._opened, *closed})
            draft = self._record.with_suffix(".new")
            draft.write_text(json.dumps(self._opened))
            draft.replace(self._record)  # first, so that a crash forgets none
        self.waiting = frozenset(closed)

    def turn_on(self, links: frozenset[str]) -> None:
        for name in links:
            set_link_option(name, "forwarding", 1)
        self.waiting -= links

    def opened(self) -> tuple[str, ...]:
        """The links that forward only for our sake: none, if the machine has become a router."""
        return tuple(self._opened) if self._opened and not _forwards("all") else ()

    def restore(self) -> None:
        for name in self.opened():
            set_link_option(name, "forwarding", 0)


def _forwards(link: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return (_LINKS / link / "forwarding").read_text().strip() != "0"
    return True
