"""`kubeling token`, as an administrator's client."""

import time
from collections.abc import Sequence
from pathlib import Path

from kubeling.client.https import HttpsClient
from kubeling.daemon.contexts import context_for
from kubeling.daemon.joining.link import CONTROL_PLANE, ControlPlaneLink
from kubeling.daemon.joining.tokens import NEW_NODES, JoinToken, create_bearer, is_address
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.errors import ApiError
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.certificates import fingerprint_of
from kubeling.rules.joining import NEW_CONTROL_PLANES, NODE_VIEW


async def invite(
    state: StateDir,
    kubeconfig: Path | None,
    seconds: float,
    addresses: Sequence[str],
    *,
    control_plane: bool,
) -> JoinToken:
    if odd := [address for address in addresses if not is_address(address)]:
        raise SetupError(f"--server takes HOST:PORT, which {odd[0]!r} is not")
    context = context_for(state, kubeconfig)
    cluster, link = (
        context.fetch(NODE_VIEW),
        ControlPlaneLink([context.url], context.tls, context.token),
    )
    groups = [NEW_CONTROL_PLANES if control_plane else NEW_NODES]
    try:
        if control_plane and not cluster["shared"]:
            raise SetupError(
                "control planes share a cluster through etcd, and this one is in SQLite; move it "
                f"with {state.command('backup FILE')} "
                f"and {state.command('restore FILE --etcd URL')}"
            )
        client = HttpsClient(link, CONTROL_PLANE, None)
        bearer = await create_bearer(client, time.time(), seconds, groups)
    except ApiError as error:
        raise SetupError(f"cannot make a token: {error}") from None
    finally:
        await link.close()
    servers = [f"https://{address}" for address in addresses] or cluster["servers"]
    return JoinToken(bearer, servers, fingerprint_of(cluster["authority"].encode()))
