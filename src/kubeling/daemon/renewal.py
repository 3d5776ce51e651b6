"""Keeps certificates valid while a process runs for months, and while its clock is wrong.

Each certificate is replaced once four fifths of its life have passed. The authority's own is
checked at each start, and keeps its key.

The trap is a machine that boots with a wrong clock, which NTP corrects a little later. Certificates
and ServiceAccount tokens that were issued meanwhile are then refused. `until_clock_is_corrected`
notices that, and the cluster starts again and issues new ones.

Upstream: `Manager`, in staging/src/k8s.io/client-go/util/certificate, renews a kubelet's at 70 to
90% of their life.
Differs: the control plane's are renewed too, which upstream leaves to `kubeadm certs renew`.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from random import Random

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.endpoint import ApiEndpoint, administrator
from kubeling.clock import RealClock
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.kubeconfig_files import add_to_kubeconfig
from kubeling.pki.authority import Authority, local_issuer
from kubeling.pki.issuer import Issuer
from kubeling.pki.keys import Keys
from kubeling.reconcile.manager import Manager

_LONGEST_WAIT = 3600  # a timer does not count the time that a machine sleeps
_CLOCK_CHECK_SECONDS = 2
_HARMLESS_STEP_SECONDS = 60
"""How far in the future a token may seem to have been issued, and still be accepted."""
_log = logging.getLogger(__name__)


def current_keys(state: StateDir, issuer: Issuer) -> Keys:
    """Reads `keys.pem`. Makes the file if there is none, and renews the authority if it is due."""
    if not state.keys.exists():
        state.write_keys(Keys.create(issuer))
    keys = state.read_keys(issuer)
    certificate, key = keys.authority.credential
    validity = issuer.validity(certificate)
    # It may be too old, or have been made by a clock that was fast. With the same key, all that it
    # has signed stays good, and so do the copies of its old certificate.
    if not validity.start <= time.time() < validity.renewal_time:
        keys = keys._replace(authority=Authority.create(key, issuer))
        state.write_keys(keys)
    return keys


def keep_renewed(
    manager: Manager,
    purpose: str,
    pem: bytes,
    obtain: Callable[[], Awaitable[bytes]],
    install: Callable[[bytes], None],
    issuer: Issuer | None = None,
) -> None:
    """Whenever the certificate `pem` is due, gets another from `obtain` and installs it."""
    validity = (issuer or local_issuer()).validity
    due = validity(pem).renewal_time
    manager.certificate_expiries[purpose] = validity(pem).end

    async def renew(_: str) -> float:
        nonlocal due
        if due <= manager.clock.now():
            install(fresh := await obtain())
            manager.certificate_expiries[purpose] = validity(fresh).end
            due = max(validity(fresh).renewal_time, manager.clock.now() + 1)
        return min(due, manager.clock.now() + _LONGEST_WAIT)

    manager.queue(f"{purpose}-certificate", renew).add(purpose)


@contextlib.asynccontextmanager
async def api_renewal(
    assembly: Assembly, endpoint: ApiEndpoint, cluster_ip: str, state: StateDir, kubeconfig: Path
) -> AsyncIterator[None]:
    """Renews the server's certificate and the administrator's, which a start issues together.

    It has a manager and a clock of its own. TLS goes by real time whatever the cluster's clock is,
    and a fork, which copies the cluster's timers, has no certificates of its own to renew.
    """
    keys = assembly.cluster_state.keys
    manager, authority = Manager(assembly.client, RealClock(), Random(), keys, {}), keys.authority

    async def obtain() -> bytes:
        administrator.cache_clear()
        return administrator(authority).pem

    def install(_: bytes) -> None:
        endpoint.renew(authority, cluster_ip)
        add_to_kubeconfig(state, kubeconfig, endpoint.url, authority, select=False)

    keep_renewed(manager, "api", administrator(authority).pem, obtain, install, authority.issuer)
    await manager.start()
    try:
        yield
    finally:
        await manager.stop()
        manager.clock.close()


async def until_clock_is_corrected(since: float, authority_ends: float) -> None:
    """Returns once the clock has been set back, or has passed the end of the authority.

    Any other step forward only ages the certificates, which `keep_renewed` sees to.
    """
    before = since
    while True:
        await asyncio.sleep(_CLOCK_CHECK_SECONDS)
        now = time.time()
        if now < before - _HARMLESS_STEP_SECONDS or before < authority_ends <= now:
            _log.info("the clock has been set, so Kubeling starts anew, with new certificates")
            return
        before = now
