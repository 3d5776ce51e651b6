"""Replaces certificates well before they expire."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from kubeling.assembly.endpoint import Endpoint, administrator
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.kubeconfig_files import add_to_kubeconfig
from kubeling.pki.issuer import Mint, local_mint
from kubeling.reconcile.manager import Runner

_LONGEST_WAIT = 3600  # a timer does not count the time that a machine sleeps


def keep_renewed(
    runner: Runner,
    purpose: str,
    pem: bytes,
    obtain: Callable[[], Awaitable[bytes]],
    install: Callable[[bytes], None],
    mint: Mint | None = None,
) -> None:
    validity = (mint or local_mint()).validity
    due = validity(pem).renewal_time

    async def renew(_: str) -> float:
        nonlocal due
        if due <= runner.clock.now():
            install(fresh := await obtain())
            due = max(validity(fresh).renewal_time, runner.clock.now() + 1)
        return min(due, runner.clock.now() + _LONGEST_WAIT)

    runner.queue(f"{purpose}-certificate", renew).add(purpose)


def keep_api_renewed(runner: Runner, endpoint: Endpoint, state: StateDir, kubeconfig: Path) -> None:
    """The server's certificate and the administrator's, which are issued together at each start."""
    authority = runner.keys.authority

    async def obtain() -> bytes:
        administrator.cache_clear()
        return administrator(authority).pem

    def install(_: bytes) -> None:
        endpoint.renew(authority)
        add_to_kubeconfig(state, kubeconfig, endpoint.url, authority, select=False)

    keep_renewed(runner, "api", administrator(authority).pem, obtain, install, authority.mint)
