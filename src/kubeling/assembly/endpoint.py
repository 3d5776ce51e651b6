"""Where the API listens, and the certificates by which it and its administrator know each other."""

import asyncio
import errno
import ipaddress
import shutil
import socket
import ssl
from functools import lru_cache, partial

from kubeling.assembly.relocation import until_moved
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.users import MASTERS
from kubeling.pki.authority import Authority
from kubeling.pki.issuer import Credential
from kubeling.registry.rest.registry import ServerAddresses
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.layout import BRIDGE_PREFIX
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
        family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
        try:
            self.socket = socket.create_server((str(ip), port), family=family, backlog=1024)
        except OSError as error:
            raise SetupError(_cannot_listen(address, port, error)) from None
        self.host = ("::1" if ip.version == 6 else "127.0.0.1") if ip.is_unspecified else str(ip)
        self.port: int = self.socket.getsockname()[1]
        self.url, self._public_host = self._url_at(self.host), self.host
        self._everywhere = ip.is_unspecified
        self.sockets = [self.socket]
        self.cluster_ip = Ranges().api_address
        self.for_pods: tuple[str, int] | None = None

    @property
    def public_url(self) -> str:
        """For other machines."""
        return self._url_at(self._public_host)

    def addresses(self, service_range: ipaddress.IPv4Network) -> ServerAddresses:
        """What the registry is told. `find_public_host` and `open_to_pods` must come first."""
        found = ServerAddresses(service_range, (self.host, self.port), public_url=self.public_url)
        return found._replace(advertised=self.for_pods) if self.for_pods else found

    async def find_public_host(self) -> None:
        if self._follows_the_machine:
            from kubeling.network.host.survey import outward_address

            self._public_host = await outward_address(BRIDGE_PREFIX) or self.host
        address = ipaddress.ip_address(self._public_host)
        if address.version == 4 and not address.is_loopback:  # real nodes may join
            self.for_pods = self._public_host, self.port

    async def until_moved(self) -> None:
        """Never returns if the address was chosen with --bind."""
        if not self._follows_the_machine:
            await asyncio.Event().wait()
        from kubeling.network.host.survey import host_links, outward_address

        known = None if self._public_host == self.host else self._public_host
        # A link such as Docker's is no new home while the real one is down.
        spare = [x.name for x in await host_links() if all(str(a.ip) != known for a in x.addresses)]
        await until_moved(known, partial(outward_address, BRIDGE_PREFIX, spare))

    @property
    def _follows_the_machine(self) -> bool:
        return (
            self._everywhere and self.socket.family == socket.AF_INET and bool(shutil.which("ip"))
        )

    def open_to_pods(self, gateway: str) -> None:
        """On the usual port if possible, so that pods find it again after a restart."""
        port = self.port
        if not (self._everywhere and self.socket.family == socket.AF_INET) and gateway != self.host:
            try:
                self.sockets.append(socket.create_server((gateway, _USUAL_PORT), backlog=1024))
            except OSError:
                self.sockets.append(socket.create_server((gateway, 0), backlog=1024))
            port = self.sockets[-1].getsockname()[1]
        self.for_pods = gateway, port

    def tls(self, authority: Authority) -> ssl.SSLContext:
        return _serving(authority, self._hosts())

    def renew(self, authority: Authority) -> None:
        load_identity(self.tls(authority), authority.issue_server(_NAME, self._hosts()).pem)

    def _hosts(self) -> tuple[str, ...]:
        hosts = [*_ALWAYS, self.cluster_ip, "127.0.0.1", self.host, self._public_host]
        hosts += (self.for_pods or ())[:1]
        if self._everywhere and socket.gethostname().isascii():
            hosts.append(socket.gethostname())
        return tuple(dict.fromkeys(hosts))

    def _url_at(self, host: str) -> str:
        return f"https://{f'[{host}]' if ':' in host else host}:{self.port}"


@lru_cache(maxsize=_AUTHORITIES_REMEMBERED)
def _serving(authority: Authority, hosts: tuple[str, ...]) -> ssl.SSLContext:
    identity = authority.issue_server(_NAME, hosts)
    return server_context(identity.pem, authority.credential.certificate)


@lru_cache(maxsize=_AUTHORITIES_REMEMBERED)
def administrator(authority: Authority) -> Credential:
    return authority.issue_client("kubernetes-admin", [MASTERS])


def _cannot_listen(address: str, port: int, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return (
            f"port {port} on {address} is in use; choose another with --port, or any with --port 0"
        )
    if error.errno == errno.EACCES:
        return f"port {port} needs root; choose one above 1023 with --port"
    return f"cannot listen on {address}; give --bind an address that this machine has"
