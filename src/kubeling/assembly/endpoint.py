"""Where the API listens, and the certificates by which it and its administrator know each other.

One server has several addresses. kubectl on this machine uses loopback, other machines use the
public address, and pods use the cluster IP of the Service `kubernetes`, which leads to their node's
bridge. The serving certificate must name them all, so it is issued last, once all are known.

Upstream: `SecureServingOptions`, in staging/src/k8s.io/apiserver/pkg/server/options/serving.go, and
the certificates of cmd/kubeadm/app/phases/certs.
"""

import asyncio
import copy
import errno
import ipaddress
import shutil
import socket
import sys
from functools import lru_cache, partial
from typing import Self

from kubeling.assembly.relocation import until_moved
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.users import MASTERS
from kubeling.pki.authority import Authority
from kubeling.pki.issuer import Credential
from kubeling.registry.rest.registry import ServerAddresses
from kubeling.runtime.containerd.layout import BRIDGE_PREFIX
from kubeling.system.user_namespace import on_machine
from kubeling.transport.client_certificates import ServerContext
from kubeling.transport.tls import load_identity, server_context

_AUTHORITIES_REMEMBERED = 8  # forks share theirs, and would spend a fifth of their time on it
_NAME, _USUAL_PORT = "kube-apiserver", 6443
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc")
_ALWAYS = (*_SERVICE_NAMES, "kubernetes.default.svc.cluster.local", "localhost")


class ApiEndpoint:
    """Takes the port at once, so that a clash shows before anything else has been started."""

    def __init__(self, address: str = "127.0.0.1", port: int = 0) -> None:
        try:
            ip = ipaddress.ip_address("127.0.0.1" if address == "localhost" else address)
        except ValueError:
            raise SetupError(f"--bind takes an IP address, which {address!r} is not") from None
        loopback = "::1" if ip.version == 6 else "127.0.0.1"
        self._ip = ip
        self.host = self._public_host = loopback if ip.is_unspecified else str(ip)
        self._everywhere = ip.is_unspecified
        self._on_all_ipv4 = ip.is_unspecified and ip.version == 4
        self._take(port)

    def _take(self, port: int) -> None:
        family = socket.AF_INET6 if self._ip.version == 6 else socket.AF_INET
        listen = partial(socket.create_server, (str(self._ip), port), family=family, backlog=1024)
        try:
            self.socket = on_machine(listen)
        except OSError as error:
            raise SetupError(_cannot_listen(str(self._ip), port, error)) from None
        self.port: int = self.socket.getsockname()[1]
        self.url = self._url_at(self.host)
        self.sockets = [self.socket]
        self.for_pods: tuple[str, int] | None = None

    def on_another_port(self) -> Self:
        """For a fork. Whoever can reach this endpoint, and is known to it, can use that one too."""
        twin = copy.copy(self)
        twin._take(0)
        return twin

    @property
    def public_url(self) -> str:
        """The URL by which other machines reach the API."""
        return self._url_at(self._public_host)

    def addresses(self, service_range: ipaddress.IPv4Network) -> ServerAddresses:
        """What the registry is told. `find_public_host` and `open_to_pods` must come first."""
        found = ServerAddresses(service_range, (self.host, self.port), public_url=self.public_url)
        return found._replace(advertised=self.for_pods) if self.for_pods else found

    async def find_public_host(self) -> None:
        """If the API listens on all addresses, finds the one that other machines would use."""
        if self._follows_the_machine:
            from kubeling.network.host.survey import outward_address

            self._public_host = await outward_address(BRIDGE_PREFIX) or self.host
        address = ipaddress.ip_address(self._public_host)
        if address.version == 4 and not address.is_loopback:  # real nodes may join
            self.for_pods = self._public_host, self.port

    async def until_moved(self) -> None:
        """Returns once the public address has changed, which one from `--bind` never does."""
        if not self._follows_the_machine:
            await asyncio.Event().wait()
        from kubeling.network.host.survey import host_links, outward_address

        known = None if self._public_host == self.host else self._public_host
        # A link such as Docker's is no new home while the real one is down.
        spare = [x.name for x in await host_links() if all(str(a.ip) != known for a in x.addresses)]
        await until_moved(known, partial(outward_address, BRIDGE_PREFIX, spare))

    @property
    def _follows_the_machine(self) -> bool:
        return self._on_all_ipv4 and bool(shutil.which("ip"))

    def open_to_pods(self, gateway: str) -> None:
        """Also listens on the pods' gateway, unless the main socket covers it.

        It takes port 6443 if possible, so that pods find the API again after a restart.
        """
        port = self.port
        if not self._on_all_ipv4 and gateway != self.host:
            try:
                self.sockets.append(socket.create_server((gateway, _USUAL_PORT), backlog=1024))
            except OSError:
                self.sockets.append(socket.create_server((gateway, 0), backlog=1024))
            port = self.sockets[-1].getsockname()[1]
        self.for_pods = gateway, port

    def tls(self, authority: Authority, cluster_ip: str) -> ServerContext:
        """The server's TLS context. Its certificate names all addresses that are known by now."""
        return _serving(authority, self._hosts(cluster_ip))

    def renew(self, authority: Authority, cluster_ip: str) -> None:
        """Gives that context a new certificate, which later connections get."""
        identity = authority.issue_server(_NAME, self._hosts(cluster_ip))
        load_identity(self.tls(authority, cluster_ip), identity.pem)

    def _hosts(self, cluster_ip: str) -> tuple[str, ...]:
        hosts = [*_ALWAYS, cluster_ip, "127.0.0.1", self.host, self._public_host]
        hosts += (self.for_pods or ())[:1]
        if self._everywhere and socket.gethostname().isascii():
            hosts.append(socket.gethostname())
        return tuple(dict.fromkeys(hosts))

    def _url_at(self, host: str) -> str:
        return f"https://{f'[{host}]' if ':' in host else host}:{self.port}"


@lru_cache(maxsize=_AUTHORITIES_REMEMBERED)
def _serving(authority: Authority, hosts: tuple[str, ...]) -> ServerContext:
    identity = authority.issue_server(_NAME, hosts)
    return server_context(identity.pem, authority.credential.certificate)


@lru_cache(maxsize=_AUTHORITIES_REMEMBERED)
def administrator(authority: Authority) -> Credential:
    """The certificate of `kubernetes-admin`, whose group `system:masters` may do anything."""
    return authority.issue_client("kubernetes-admin", [MASTERS])


def _cannot_listen(address: str, port: int, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        fix = "choose another with --port, or any with --port 0"
        return f"port {port} on {address} is in use; {fix}"
    if error.errno == errno.EACCES and sys.platform == "win32":
        return f"port {port} is reserved; choose another with --port, or any with --port 0"
    if error.errno == errno.EACCES:
        return f"port {port} needs root; choose one above 1023 with --port"
    return f"cannot listen on {address}; give --bind an address that this machine has"
