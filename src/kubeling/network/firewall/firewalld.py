"""Has firewalld trust the pods' bridge, for as long as the node's network exists.

firewalld rejects what no zone allows, in a table that it may lock against other programs. So it is
asked to put the bridge into its zone `trusted`. That opens nothing to other machines, and is never
written to its files. So a reload forgets it, and the proxier, which sees new rules, asks again.
The trap is a cluster in a network namespace, which can call a firewalld that is not its own.

Upstream: none; the CNI plugin `firewall` does the same for each pod's address.
Differs: that goes by the source address, which another machine can forge.
"""

import contextlib
import json
import os
import shutil

from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.nftables import list_objects
from kubeling.runtime.containerd.host import run
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import systemd

_NAME = "org.fedoraproject.FirewallD1"
_ZONES = (_NAME, "/org/fedoraproject/FirewallD1", f"{_NAME}.zone")
_BUS = ("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus")
_TRUSTED, _TABLE = "trusted", "firewalld"


class Firewalld:
    def __init__(self, layout: Layout) -> None:
        self._bridge = layout.bridge
        self._record = layout.network / "trusted-by-firewalld"
        self.is_awaited = False
        """Whether firewalld has rules here, but could not be called.

        From version 2.4 on it starts that way, and no further rule shows when it begins to answer.
        """

    async def trust_bridge(self) -> None:
        """A zone that the administrator has chosen for it stays."""
        if not await _guards_this_network():
            self.is_awaited = await _has_rules_here()
            return
        try:
            if not await self._zone():
                self._record.touch()  # first, so that a crash does not forget it
                await _call(_ZONES, "addInterface", _TRUSTED, self._bridge)
            self.is_awaited = False
        except SetupError as error:
            raise SetupError(
                f"firewalld would block the pods, since {error}; mend what `firewall-cmd --state` "
                "and `journalctl -u firewalld` tell of"
            ) from None

    async def restore(self) -> None:
        if self._record.exists() and await _guards_this_network():
            with contextlib.suppress(SetupError):  # a reload has forgotten it, or it was moved
                await _call(_ZONES, "removeInterface", _TRUSTED, self._bridge)

    async def _zone(self) -> str:
        return await _call(_ZONES, "getZoneOfInterface", self._bridge)


async def _guards_this_network() -> bool:
    if not shutil.which("firewall-cmd") or not systemd.has_bus():
        return False
    try:
        pid = await _call(_BUS, "GetConnectionUnixProcessID", _NAME)
        return os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
    except (SetupError, OSError):  # it is not running
        return False


async def _has_rules_here() -> bool:
    if shutil.which("firewall-cmd") and systemd.has_bus():
        with contextlib.suppress(SetupError, OSError):
            found = await list_objects("table", "tables", "inet")
            return any(each["name"] == _TABLE for each in found)
    return False


async def _call(target: tuple[str, str, str], method: str, *texts: str) -> str:
    """`firewall-cmd` would do the same, but must start a Python of its own each time."""
    options = ("--system", "--json=short", "--auto-start=no", "--timeout=120")
    answer = await run("busctl", *options, "call", *target, method, "s" * len(texts), *texts)
    return str(json.loads(answer)["data"][0])
