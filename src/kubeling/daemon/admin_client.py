"""A small blocking client with which commands ask a running cluster.

It finds the cluster by its state directory, whose keys can issue an administrator's certificate on
the spot, or by a kubeconfig. A command makes only a few requests, so it is not worth importing the
asynchronous client for.

Upstream: none.
"""

import contextlib
import http.client
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from kubeling.assembly.kubeconfig import administrators_kubeconfig
from kubeling.client.kubeconfig import Kubeconfig, parse_kubeconfig, read_kubeconfig
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError

_PATIENCE_SECONDS = 30


class AdminClient(NamedTuple):
    config: Kubeconfig

    def get(self, path: str) -> tuple[int, bytes]:
        """The code and the body of the reply. Raises SetupError if there is none."""
        return self._request("GET", path, None, _PATIENCE_SECONDS)

    def post(self, path: str, body: Object) -> tuple[int, bytes]:
        """As `get`, but waits for the reply as long as it takes, as for a year of virtual time."""
        return self._request("POST", path, msgspec.json.encode(body), None)

    def fetch(self, path: str) -> Object:
        """Gets a JSON object. Every failure, the API's refusals too, is a SetupError."""
        return self.read(*self.get(path))

    def read(self, code: int, body: bytes) -> Object:
        """The JSON object of a reply, or a SetupError with the message of a refusal."""
        url = self.config.url
        try:
            found = msgspec.json.decode(body, type=Object)
        except ValueError:
            raise SetupError(f"{url} is not a Kubeling; choose another cluster") from None
        if code != 200:
            raise SetupError(found.get("message") or f"{url} answers {code}")
        return found

    def _request(
        self, method: str, path: str, body: bytes | None, patience: float | None
    ) -> tuple[int, bytes]:
        config, headers = self.config, self.config.headers()
        if body is not None:
            headers += [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        try:
            with contextlib.closing(self._connect()) as link:
                link.putrequest(method, urlsplit(config.url).path + path)
                for name, value in headers:
                    link.putheader(name, value.encode())
                link.endheaders(body)
                link.sock.settimeout(patience)
                response = link.getresponse()
                return response.status, response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SetupError(f"the cluster at {config.url} does not answer ({error})") from None

    def _connect(self) -> http.client.HTTPConnection:
        """`HTTPSConnection` could not check the certificate for another name than the host's."""
        config, address = self.config, urlsplit(self.config.url)
        host, port = address.hostname or "", address.port or (443 if config.is_encrypted else 80)
        link = http.client.HTTPConnection(host, port, timeout=_PATIENCE_SECONDS)
        link.connect()
        if config.is_encrypted:
            name = config.server_name or host
            link.sock = config.tls.wrap_socket(link.sock, server_hostname=name)
        return link


def admin_client(state: StateDir, kubeconfig: Path | None = None) -> AdminClient:
    """For the kubeconfig's current context if one is given, or else for the state directory."""
    if kubeconfig:
        return AdminClient(read_kubeconfig(kubeconfig))
    if (facts := state.facts()) and facts.joined:
        raise SetupError(f"{state.path} holds only a node; give an administrator's --kubeconfig")
    text = administrators_kubeconfig(state.running().url, state.read_keys().authority)
    return AdminClient(parse_kubeconfig(text.encode(), state.path))
