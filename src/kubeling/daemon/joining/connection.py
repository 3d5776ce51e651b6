"""Keeps a joined node in the cluster: its certificate fresh, and its list of servers current.

Control planes come and go after a node has joined. So the node keeps asking which there are, and
writes them to `cluster.json`, where its next start finds them without a token.

Upstream: `UpdateTransport`, in pkg/kubelet/certificate/transport.go, swaps in a renewed
certificate.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from kubeling.assembly.private_files import write_private
from kubeling.client.identity import kubelet_identity
from kubeling.client.node_client import NodeClient
from kubeling.daemon.joining.certificates import request_certificate, wait_for_object
from kubeling.daemon.joining.link import CONTROL_PLANE, ControlPlaneLink, pinned
from kubeling.daemon.joining.tokens import is_address, is_loopback
from kubeling.daemon.renewal import keep_renewed
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, JoinedFacts
from kubeling.kubelet.node.status import Machine, MachineFindings, new_node
from kubeling.machinery.errors import AlreadyExists
from kubeling.machinery.identities import CERTIFIED_NODE
from kubeling.machinery.objects import Object, with_status
from kubeling.machinery.resources import NODES
from kubeling.machinery.setup_error import SetupError
from kubeling.network.host.survey import address_toward
from kubeling.pki.certificates import fingerprint_of
from kubeling.reconcile.manager import Manager
from kubeling.transport.tls import client_context

_MOST_SERVERS = 16
_PATIENCE_SECONDS = 60
_log = logging.getLogger(__name__)


class ClusterConnection:
    """A node's name, credentials and client. It is also the `Certifier` of its kubelet."""

    def __init__(self, state: StateDir, facts: ClusterFacts) -> None:
        joined = facts.joined
        assert joined is not None
        self._state, self.facts = state, facts
        self._identity = state.node_identity.read_bytes()
        self.name = facts.node_name
        self.authority = joined.authority.encode()
        self.link = ControlPlaneLink(joined.servers, client_context(self.authority, self._identity))
        self.client = NodeClient(self.link, CONTROL_PLANE, None, self.name)

    async def register(self, machine: Machine, now: float) -> str:
        """Creates the Node, not yet ready, and returns the pod range that it is then given."""
        machine = replace(machine, pod_cidr="", annotations={CERTIFIED_NODE: "true"})
        with contextlib.suppress(AlreadyExists):
            node = with_status(new_node(machine, MachineFindings(), now), conditions=None)
            await self.client.acting_as(kubelet_identity(self.name)).create(NODES, node)
        node = await self.wait_for_node("get a pod range", lambda node: "podCIDR" in node["spec"])
        return str(node["spec"]["podCIDR"])

    async def wait_for_node(self, goal: str, holds: Callable[[Object], bool]) -> Object:
        """Waits until `holds` is true of this Node. `goal` words that for the error."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await wait_for_object(self.client, NODES, self.name, holds)
        except TimeoutError:
            look = f"see `kubectl describe node {self.name}`"
            raise SetupError(f"the node did not {goal} in time; {look}") from None

    async def stay_connected(self, manager: Manager) -> None:
        """Renews the certificate and checks the link for ever. Start it before the manager."""

        def catch_up() -> None:
            for queue in manager.queues:
                queue.retry_now()

        renew = partial(request_certificate, self.client, self.name, serving=False)
        keep_renewed(manager, "client", self._identity, renew, self._take_identity)
        await self.link.keep_up(self.learn, catch_up)

    async def serving_certificate(self) -> bytes:
        return await request_certificate(self.client, self.name, serving=True)

    def learn(self, settings: Object) -> None:
        """Takes the cluster's current servers and authority from its settings, and stores them.

        A server that has gone is remembered too, since it may be the first to come back.
        """
        link, is_local = self.link, is_loopback(self.link.servers[0])
        told = (url for url in settings["servers"] if is_address(url.removeprefix("https://")))
        usable = (url for url in told if is_local or not is_loopback(url))
        in_order = dict.fromkeys([link.servers[0], *usable, *link.servers])
        link.servers = list(in_order)[:_MOST_SERVERS]
        authority = pinned(settings["authority"], fingerprint_of(self.authority))
        if authority and authority != self.authority:
            self.authority = authority
            link.tls = client_context(authority, self._identity)
        joined = JoinedFacts(link.servers, self.authority.decode())
        try:
            self._state.write_facts(replace(self.facts, joined=joined))
        except OSError as error:
            _log.warning("cannot note where the API servers are: %s", error)

    def own_address(self) -> str:
        """The address from which this machine reaches the server in use."""
        return address_toward(urlsplit(self.link.servers[0]).hostname or "")

    async def find_address(self) -> str | None:
        """As `own_address`, but None while there is no route."""
        try:
            return self.own_address()
        except SetupError:
            return None

    def _take_identity(self, pem: bytes) -> None:
        write_private(self._state.node_identity, pem)
        self._identity, self.link.tls = pem, client_context(self.authority, pem)
