"""`kubeling token`: creates a bootstrap token, and the RBAC rules that joining needs.

A bootstrap token is a Secret in `kube-system`, which the API server accepts as a password until it
expires. Its bearer may do little more than ask for a node's certificate or, with `--control-plane`,
for the cluster's keys.

Upstream: `kubeadm token create`, in cmd/kubeadm/app/cmd/token.go, and the rules of
cmd/kubeadm/app/phases/bootstraptoken/node.
Differs: the rules are created with the first token, so a cluster that nobody joins grants none.
"""

import contextlib
import secrets
import string
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kubeling.client.protocol import Client
from kubeling.daemon.admin_client import admin_client
from kubeling.daemon.joining.link import ControlPlaneLink, client_through
from kubeling.daemon.joining.tokens import PUBLIC_NAMESPACE, JoinToken, is_address
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery import resources as r
from kubeling.machinery.errors import AlreadyExists, ApiError, NotFound
from kubeling.machinery.identities import NODE_GROUP, ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import timestamp
from kubeling.machinery.users import ANONYMOUS
from kubeling.pki.certificates import fingerprint_of
from kubeling.rules import joining
from kubeling.rules.simulation import SIMULATION_PATH

NEW_NODES = f"{joining.BOOTSTRAPPERS}:kubeling:node"

_APPROVAL = "system:certificates.k8s.io:certificatesigningrequests"
_ALPHABET = string.ascii_lowercase + string.digits


async def create_token(
    state: StateDir, ttl: float, given: Sequence[str], kubeconfig: Path | None, control_plane: bool
) -> JoinToken:
    """The token lasts `ttl` seconds. It names the `given` addresses, or else the cluster's own."""
    if odd := [address for address in given if not is_address(address)]:
        raise SetupError(f"--server takes HOST:PORT, which {odd[0]!r} is not")
    admin = admin_client(state, kubeconfig)
    cluster = admin.fetch(joining.NODE_VIEW)
    code, body = admin.get(SIMULATION_PATH)
    if code == 200 and admin.read(code, body)["clock"] == "virtual":
        why = "since another machine runs on real time"
        raise SetupError(f"nothing can join a cluster with a virtual clock, {why}")
    if control_plane and not cluster["shared"]:
        raise SetupError(
            "control planes share a cluster through etcd, and this one is in SQLite; move it "
            f"with {state.command('backup FILE')} and {state.command('restore FILE --etcd URL')}"
        )
    group = joining.NEW_CONTROL_PLANES if control_plane else NEW_NODES
    link = ControlPlaneLink([admin.config.url], admin.config.tls, admin.config.headers())
    try:
        async with client_through(link) as client:
            bearer = await _create_bearer(client, time.time(), ttl, group)
    except ApiError as error:
        raise SetupError(f"cannot make a token: {error}") from None
    servers = [f"https://{address}" for address in given] or cluster["servers"]
    return JoinToken(bearer, servers, fingerprint_of(cluster["authority"].encode()))


async def _create_bearer(client: Client, now: float, seconds: float, group: str) -> str:
    """Creates the rules and the token's Secret, and returns the token as `ID.PASSWORD`."""
    for resource, obj in _grants():
        with contextlib.suppress(AlreadyExists):
            await client.create(resource, obj)
    await _remove_expired(client, now)
    token_id, password = ("".join(secrets.choice(_ALPHABET) for _ in range(n)) for n in (6, 16))
    meta = {"name": joining.token_secret_name(token_id), "namespace": joining.TOKEN_NAMESPACE}
    fields = {
        "token-id": token_id,
        "token-secret": password,
        "expiration": timestamp(now + seconds),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": group,
    }
    secret = {"metadata": meta, "type": joining.TOKEN_TYPE, "stringData": fields}
    await client.create(r.SECRETS, secret)
    return f"{token_id}.{password}"


async def _remove_expired(client: Client, now: float) -> None:
    selector = f"type={joining.TOKEN_TYPE}"
    for secret in await client.list(r.SECRETS, joining.TOKEN_NAMESPACE, fields=selector):
        if joining.has_expired(joining.token_fields(secret), now):
            with contextlib.suppress(NotFound):
                await client.delete(r.SECRETS, key_of(secret))


def _grants() -> Iterator[tuple[r.Resource, Object]]:
    view = {"verbs": ["get"], "nonResourceURLs": [joining.NODE_VIEW, f"{joining.NODE_VIEW}/*"]}
    yield r.CLUSTER_ROLES, {"metadata": {"name": "kubeling:node-view"}, "rules": [view]}
    keys = {"verbs": ["post"], "nonResourceURLs": [joining.KEYS_PATH]}
    yield r.CLUSTER_ROLES, {"metadata": {"name": "kubeling:key-fetcher"}, "rules": [keys]}
    for name, role, group in (
        ("control-plane-bootstrap", "kubeling:key-fetcher", joining.NEW_CONTROL_PLANES),
        ("node-bootstrap", "system:node-bootstrapper", NEW_NODES),
        ("node-approval", f"{_APPROVAL}:nodeclient", NEW_NODES),
        ("node-renewal", f"{_APPROVAL}:selfnodeclient", NODE_GROUP),
        ("node-view", "kubeling:node-view", NODE_GROUP),
    ):
        meta = {"name": f"kubeling:{name}"}
        yield r.CLUSTER_ROLE_BINDINGS, _binding(meta, "ClusterRole", role, group)
    # A token is sent only to a server that has proved itself, so anybody may fetch the authority.
    meta = {"name": "kubeling:authority-reader", "namespace": PUBLIC_NAMESPACE}
    rule = {"verbs": ["get"], "apiGroups": [""], "resources": ["configmaps"]}
    yield r.ROLES, {"metadata": meta, "rules": [rule | {"resourceNames": [ROOT_CA_CONFIG_MAP]}]}
    yield r.ROLE_BINDINGS, _binding(meta, "Role", meta["name"], ANONYMOUS.groups[0])


def _binding(meta: Object, kind: str, role: str, group: str) -> Object:
    subjects = [{"kind": "Group", "name": group}]
    return {"metadata": meta, "roleRef": {"kind": kind, "name": role}, "subjects": subjects}
