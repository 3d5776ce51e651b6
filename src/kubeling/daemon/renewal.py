"""Replaces certificates well before they expire."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from kubeling.assembly.endpoint import ApiEndpoint, administrator
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.kubeconfig_files import add_to_kubeconfig
from kubeling.pki.authority import local_issuer
from kubeling.pki.issuer import Issuer
from kubeling.reconcile.manager import Manager

_LONGEST_WAIT = 3600  # a timer does not count the time that a machine sleeps


def keep_renewed(
    manager: Manager,
    purpose: str,
    pem: bytes,
    obtain: Callable[[], Awaitable[bytes]],
    install: Callable[[bytes], None],
    issuer: Issuer | None = None,
) -> None:
    validity = (issuer or local_issuer()).validity
    due = validity(pem).renewal_time

    async def renew(_: str) -> float:
        nonlocal due
        if due <= manager.clock.now():
            install(fresh := await obtain())
            due = max(validity(fresh).renewal_time, manager.clock.now() + 1)
        return min(due, manager.clock.now() + _LONGEST_WAIT)

    manager.queue(f"{purpose}-certificate", renew).add(purpose)


def keep_api_renewed(
    manager: Manager, endpoint: ApiEndpoint, state: StateDir, kubeconfig: Path
) -> None:
    """The server's certificate and the administrator's, which are issued together at each start."""
    authority = manager.keys.authority

    async def obtain() -> bytes:
        administrator.cache_clear()
        return administrator(authority).pem

    def install(_: bytes) -> None:
        endpoint.renew(authority)
        add_to_kubeconfig(state, kubeconfig, endpoint.url, authority, select=False)

    keep_renewed(manager, "api", administrator(authority).pem, obtain, install, authority.issuer)
