"""A small blocking client with which commands ask a running cluster, as its administrator.

It finds the cluster by its state directory, whose keys can issue a certificate on the spot, or by a
kubeconfig.

Upstream: the kubeconfig loader, in staging/src/k8s.io/client-go/tools/clientcmd.
Differs: reads the current context of one file, and runs no credential plugins.
"""

import base64
import contextlib
import http.client
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from kubeling.assembly.endpoint import administrator
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.encoding.yaml_text import parse_yaml
from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError
from kubeling.transport.tls import load_identity, unverified_context

_PATIENCE_SECONDS = 30


class AdminClient(NamedTuple):
    url: str
    tls: ssl.SSLContext
    token: str = ""
    namespace: str = "default"

    def get(self, path: str) -> tuple[int, bytes]:
        """The code and the body of the reply. Raises SetupError if there is none."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            host = urlsplit(self.url).netloc
            link = http.client.HTTPSConnection(host, context=self.tls, timeout=_PATIENCE_SECONDS)
            with contextlib.closing(link):
                link.request("GET", path, headers=headers)
                response = link.getresponse()
                return response.status, response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SetupError(f"the cluster at {self.url} does not answer ({error})") from None

    def fetch(self, path: str) -> Object:
        """Gets a JSON object. Every failure, the API's refusals too, is a SetupError."""
        code, body = self.get(path)
        try:
            found = msgspec.json.decode(body, type=Object)
        except ValueError:
            raise SetupError(f"{self.url} is not a Kubeling; choose another cluster") from None
        if code != 200:
            raise SetupError(found.get("message") or f"{self.url} answers {code}")
        return found


def admin_client(state: StateDir, kubeconfig: Path | None = None) -> AdminClient:
    """For the kubeconfig's current context if one is given, or else for the state directory."""
    if kubeconfig:
        return _current_context(kubeconfig)
    if (facts := state.facts()) and facts.joined:
        raise SetupError(f"{state.path} holds only a node; give an administrator's --kubeconfig")
    url, authority = state.running().url, state.read_keys().authority
    tls = ssl.create_default_context(cadata=authority.credential.certificate.decode())
    load_identity(tls, administrator(authority).pem)
    return AdminClient(url, tls)


def _current_context(path: Path) -> AdminClient:
    try:
        (config,) = (document for document, _ in parse_yaml(path.read_bytes()))
        context = _entry(config, "context", config["current-context"])
        cluster, user = (_entry(config, part, context[part]) for part in ("cluster", "user"))
        if "exec" in user or "auth-provider" in user:
            raise SetupError(f"{path} gets its credentials from a program; use a token instead")
        tls = _tls(cluster, user, path.parent)
        namespace = context.get("namespace") or "default"
        return AdminClient(cluster["server"], tls, user.get("token", ""), namespace)
    except (ValueError, TypeError, LookupError, AttributeError, ssl.SSLError):
        raise SetupError(f"{path} is not a kubeconfig with a usable context") from None
    except OSError as error:
        raise SetupError(f"cannot read {error.filename} ({error.strerror})") from None


def _entry(config: Object, part: str, name: str) -> Object:
    entry: Object = {each["name"]: each[part] for each in config[f"{part}s"]}[name]
    return entry


def _tls(cluster: Object, user: Object, folder: Path) -> ssl.SSLContext:
    def pem(entry: Object, field: str) -> bytes:
        if data := entry.get(f"{field}-data"):
            return base64.b64decode(data)
        return Path(folder, entry[field]).read_bytes() if entry.get(field) else b""

    if cluster.get("insecure-skip-tls-verify"):
        tls = unverified_context()
    else:
        tls = ssl.create_default_context(cadata=pem(cluster, "certificate-authority").decode())
    if certificate := pem(user, "client-certificate"):
        load_identity(tls, certificate + b"\n" + pem(user, "client-key"))
    return tls
