"""Puts a kubelet on the network, so that an API server elsewhere can ask it for logs and exec.

The Node's status tells the port, so the port is taken before the kubelet is made. The serving
certificate is fetched later, when the node starts, and is renewed from then on.

Upstream: `NewKubeletServerCertificateManager`, in pkg/kubelet/certificate/kubelet.go.
Differs: the certificate is always signed by the cluster's authority. By default, upstream's kubelet
signs its own.
"""

import errno
import socket
from typing import Protocol

from msgspec.structs import replace

from kubeling.client.node_agent import KUBELET_PORT
from kubeling.daemon.renewal import keep_renewed
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.node.status import Machine
from kubeling.kubelet.server.agent import LocalAgent
from kubeling.kubelet.server.https import KubeletServer
from kubeling.machinery.identities import CERTIFIED_NODE, NODE_PREFIX, kubelet_server_name
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.authority import Authority
from kubeling.reconcile.manager import Manager
from kubeling.transport.tls import load_identity, server_context


class Certifier(Protocol):
    """Where a kubelet's server gets its certificates."""

    name: str
    """The node's."""
    authority: bytes
    """The certificate by which clients are checked."""

    async def serving_certificate(self) -> bytes:
        """A new certificate with its key, as PEM."""


class OwnAuthority:
    """The `Certifier` of a control plane's node, which has the authority's key at hand."""

    def __init__(self, name: str, signer: Authority) -> None:
        self.name, self.authority, self._signer = name, signer.credential.certificate, signer

    async def serving_certificate(self) -> bytes:
        hosts = [kubelet_server_name(self.name)]
        return self._signer.issue_server(NODE_PREFIX + self.name, hosts).pem


class KubeletApi:
    """The kubelet's HTTPS server. `machine` is the given one, with the port filled in."""

    def __init__(self, machine: Machine) -> None:
        self._listener = _listen(machine.address)
        self._server: KubeletServer | None = None
        port = self._listener.getsockname()[1]
        annotations = {**machine.annotations, CERTIFIED_NODE: "true"}
        self.machine = replace(machine, kubelet_port=port, annotations=annotations)

    def attach(self, manager: Manager, kubelet: Kubelet, certifier: Certifier) -> None:
        """Has the server begin to answer when the manager starts."""
        obtain = certifier.serving_certificate
        agent = LocalAgent(manager, kubelet, self.machine.name)
        server = self._server = KubeletServer(agent)

        async def start() -> None:
            tls = server_context(pem := await obtain(), certifier.authority)
            await server.listen(self._listener, tls)
            keep_renewed(manager, "serving", pem, obtain, lambda pem: load_identity(tls, pem))

        manager.before_start(start)

    async def aclose(self) -> None:
        if self._server:
            await self._server.close()
        self._listener.close()


def _listen(address: str) -> socket.socket:
    """On the usual port, unless another cluster on this machine has it."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, KUBELET_PORT), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise SetupError(f"the kubelet cannot listen on {address}: {error.strerror}") from None
    return socket.create_server((address, 0), family=family)
