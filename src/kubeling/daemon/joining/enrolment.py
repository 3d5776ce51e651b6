"""Trades a token for a node's name and certificate, or for a control plane's keys.

Two machines with one host name must not become one Node. But a token's bearer may not read Nodes,
so the machine first gets a certificate for the name, and then asks with that whether it is taken.

Upstream: `LoadClientCert`, in pkg/kubelet/certificate/bootstrap/bootstrap.go.
"""

import secrets
import ssl
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from kubeling.assembly.machines import host_node_name
from kubeling.assembly.private_files import write_private
from kubeling.client.https import HttpsClient
from kubeling.daemon.joining.certificates import request_certificate
from kubeling.daemon.joining.link import ControlPlaneLink, bootstrap_client, client_through
from kubeling.daemon.joining.tokens import JoinToken
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, JoinedFacts
from kubeling.machinery import names
from kubeling.machinery.errors import ApiError, Forbidden, NotFound, Unauthorized
from kubeling.machinery.resources import NODES
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.certificates import fingerprint_of, validity
from kubeling.pki.keys import Keys
from kubeling.rules.joining import KEYS_PATH
from kubeling.runtime.containerd.requirements import obstacle
from kubeling.transport.tls import client_context

_NEW_TOKEN = "get a new one with `kubeling token` where the control plane runs"


@dataclass(frozen=True)
class JoinOptions:
    """The arguments of `kubeling join`."""

    state: StateDir
    token: str | None
    name: str | None
    address: str | None
    runtime: Literal["containerd", "simulated"] | None
    config: Path | None


async def enrol(options: JoinOptions) -> ClusterFacts:
    """Sees to it that `node.pem` holds a valid certificate, and returns the node's facts.

    A node that has joined before needs a token only once its certificate has lapsed.
    """
    state, known = options.state, options.state.facts()
    token = JoinToken.parse(options.token) if options.token else None
    _check(options, known, token)
    if known and known.joined and _has_certificate(state, or_future=token is None):
        servers = list(dict.fromkeys([*(token.servers if token else ()), *known.joined.servers]))
        return replace(known, joined=replace(known.joined, servers=servers))
    if token is None:
        why = "this node's certificate has lapsed" if known else "a token is missing"
        if known and not state.node_identity.exists():
            why = f"{state.node_identity}, which has this node's certificate, is missing"
        raise SetupError(f"{why}; {_NEW_TOKEN}")
    try:
        return await _by_token(options, known, token)
    except Unauthorized:
        raise SetupError(f"the token has expired or was revoked; {_NEW_TOKEN}") from None


async def fetch_keys(token: str) -> Keys:
    """For `kubeling up --join`: a further control plane needs the cluster's keys themselves."""
    advice = "make one with `kubeling token --control-plane`"
    async with bootstrap_client(JoinToken.parse(token)) as (client, server, _):
        try:
            return Keys.from_pem((await client.post(KEYS_PATH))["keys"].encode())
        except Unauthorized:
            raise SetupError(f"the token has expired or is unknown; {advice}") from None
        except Forbidden:
            raise SetupError(f"that token is not for a control plane; {advice}") from None
        except ApiError as error:
            raise SetupError(f"{server} does not give the cluster's keys: {error}") from None


def _check(options: JoinOptions, known: ClusterFacts | None, token: JoinToken | None) -> None:
    state = options.state
    elsewhere = f"use another --state-dir, or remove it with {state.command('down --delete')}"
    holds = f"{state.path} holds"
    if options.name is not None and (complaints := names.dns_label(options.name)):
        raise SetupError(f"--name: {complaints[0]}")
    if known:
        if not known.joined:
            raise SetupError(f"{holds} a cluster of its own; {elsewhere}")
        if token and token.pin != fingerprint_of(known.joined.authority.encode()):
            raise SetupError(f"{holds} a node of another cluster; {elsewhere}")
        has_other_name = options.name not in (None, known.node_name)
        if has_other_name or options.runtime not in (None, known.runtime):
            raise SetupError(f"{holds} the {known.runtime} node {known.node_name}; {elsewhere}")
    is_real = (known.runtime if known else options.runtime) != "simulated"
    if is_real and (why := obstacle("join TOKEN")):
        raise SetupError(why)


def _has_certificate(state: StateDir, *, or_future: bool) -> bool:
    """One that does not hold yet was signed by a fast clock, unless it is ours that is slow."""
    try:
        client_context(None, pem := state.node_identity.read_bytes())
        start, end = validity(pem)
        return time.time() < end and (or_future or start <= time.time())
    except (FileNotFoundError, ValueError, ssl.SSLError):
        return False


async def _by_token(
    options: JoinOptions, known: ClusterFacts | None, token: JoinToken
) -> ClusterFacts:
    name = known.node_name if known else options.name or host_node_name()
    async with bootstrap_client(token) as (client, server, authority):
        joined = JoinedFacts(list(dict.fromkeys([server, *token.servers])), authority.decode())
        identity = await request_certificate(client, name, serving=False)
        while not known and await _is_taken(name, joined, identity):
            if options.name:
                fix = f"choose another --name, or run `kubectl delete node {name}`"
                raise SetupError(f"the cluster already has a node {name}; {fix}")
            name = f"{host_node_name()[:58]}-{secrets.token_hex(2)}"
            identity = await request_certificate(client, name, serving=False)
    write_private(options.state.node_identity, identity)
    runtime = known.runtime if known else options.runtime or "containerd"
    return ClusterFacts(runtime, 0, name, joined=joined)


async def _is_taken(name: str, joined: JoinedFacts, identity: bytes) -> bool:
    """Whether a Node has this name. `identity` is a certificate for it, as no other may ask."""
    async with client_of(joined, identity) as client:
        try:
            return bool(await client.get(NODES, ("", name)))
        except NotFound:
            return False


def client_of(joined: JoinedFacts, identity: bytes) -> AbstractAsyncContextManager[HttpsClient]:
    """A client with the node's certificate, for a few requests to the server that last worked."""
    tls = client_context(joined.authority.encode(), identity)
    return client_through(ControlPlaneLink(joined.servers, tls))
