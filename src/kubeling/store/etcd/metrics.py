"""Reads etcd's quota from its /metrics, the only place where etcd tells it before 3.6."""

import http.client
import re
from contextlib import closing

from kubeling.transport.rpc import Tls
from kubeling.transport.tls import load_identity, verifying_context

_QUOTA = re.compile(rb"^etcd_server_quota_backend_bytes (\S+)$", re.MULTILINE)
_SECONDS = 2


def read_quota(address: str, tls: Tls | None) -> int | None:
    """Blocks. Returns None if the member serves no metrics at this address."""
    try:
        with closing(_connect(address, tls)) as connection:
            connection.request("GET", "/metrics")
            found = _QUOTA.search(connection.getresponse().read())
    except (OSError, http.client.HTTPException):
        return None
    return int(float(found[1])) if found else None


def _connect(address: str, tls: Tls | None) -> http.client.HTTPConnection:
    if tls is None:
        return http.client.HTTPConnection(address, timeout=_SECONDS)
    context = verifying_context(tls.authority.decode() if tls.authority else None)
    if tls.key and tls.certificate:
        load_identity(context, tls.key + b"\n" + tls.certificate)
    return http.client.HTTPSConnection(address, timeout=_SECONDS, context=context)
