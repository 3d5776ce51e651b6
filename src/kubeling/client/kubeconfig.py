"""Reads a kubeconfig: where a cluster is, how to know it, and how to prove who is asking.

The file lists clusters and users, and contexts that pair them. Only the current context counts.
Credentials may change while a program runs, so ask for `headers` before each request. A setting
that would change where a request goes, or as whom, is either honoured or refused, never ignored.

Upstream: the loader in staging/src/k8s.io/client-go/tools/clientcmd.
Differs: reads one file, not a list from `$KUBECONFIG`, and knows no proxies or `auth-provider`.
"""

import copy
import os
import ssl
from base64 import b64decode, b64encode
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct, field

from kubeling.client.credential_plugin import Credential, CredentialPlugin
from kubeling.machinery.encoding.documents import parse_documents
from kubeling.machinery.encoding.yaml_text import write_yaml
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.setup_error import SetupError
from kubeling.transport.tls import load_identity, unverified_context, verifying_context

T = TypeVar("T")

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGINS_EXTENSION = "client.authentication.k8s.io/exec"


class _File(Struct, rename="kebab"):
    current_context: str = ""
    contexts: list[Object] = []
    clusters: list[Object] = []
    users: list[Object] = []


class _Context(Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Extension(Struct):
    name: str
    extension: Any = None


class _Cluster(Struct, rename="kebab"):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[_Extension] = []


class _User(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    plugin: CredentialPlugin | None = field(default=None, name="exec")
    auth_provider: Object = {}
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


def read_kubeconfig(path: Path) -> "Kubeconfig":
    """Raises SetupError. It neither runs a credential plugin nor asks the server."""
    try:
        return parse_kubeconfig(path.read_bytes(), path.absolute().parent)
    except (ValueError, ssl.SSLError) as error:
        raise SetupError(f"{path} is not a usable kubeconfig: {error}") from None
    except OSError as error:
        raise SetupError(f"cannot read {error.filename} ({error.strerror})") from None


def parse_kubeconfig(text: bytes, folder: Path) -> "Kubeconfig":
    """Relative paths start at `folder`. Raises ValueError, or OSError for a file that it names."""
    documents = [each for each in parse_documents(text) if each is not None]
    if len(documents) != 1:
        raise ValueError(f"it has {len(documents)} documents, where one belongs")
    return Kubeconfig(_typed(_without_nulls(documents[0]), _File), folder)


class Kubeconfig:
    """The current context of a file. Several threads may use it."""

    def __init__(self, file: _File, folder: Path) -> None:
        if not file.current_context:
            raise ValueError("it has no current-context; set one with `kubectl config use-context`")
        self._name = file.current_context
        context = _typed(_entry(file.contexts, "context", self._name), _Context)
        cluster = _entry(file.clusters, "cluster", context.cluster)
        user = _entry(file.users, "user", context.user) if context.user else {}
        self._cluster_entry, self._user_entry = _anchored(cluster, folder), _anchored(user, folder)
        self._cluster = _typed(self._cluster_entry, _Cluster)
        self._user = _typed(self._user_entry, _User)
        _refuse_unsupported(self._cluster, self._user)

        self.url = self._cluster.server.rstrip("/")
        """It may end in a path, as Rancher's do, to which a request's own path is added."""
        self.server_name = self._cluster.tls_server_name or None
        """The name that the server's certificate must have, if it is not the URL's host."""
        self.namespace = context.namespace or "default"
        self._authority = _pem(
            self._cluster.certificate_authority_data, self._cluster.certificate_authority
        )
        self.tls = self._tls()
        self._from_plugin: Credential | None = None
        self._plugin_lock = Lock()

    @property
    def is_encrypted(self) -> bool:
        """False for plain HTTP, as `kubectl proxy` serves it, over which no credential is sent."""
        return urlsplit(self.url).scheme == "https"

    def headers(self) -> list[tuple[str, str]]:
        """For the next request. It blocks while a credential plugin runs, and raises SetupError.

        If the plugin gives a certificate, `tls` has it afterwards. So call this before connecting.
        """
        headers = _impersonation(self._user)
        if self.is_encrypted and (authorization := self._authorization()):
            headers.append(("Authorization", authorization))
        if unfit := [name for name, value in headers if not value.isprintable()]:
            raise SetupError(f"the kubeconfig's {unfit[0]} has a line break or control character")
        return headers

    def forget_credential(self) -> bool:
        """For after a 401. Returns whether a plugin will be asked for another."""
        refused, self._from_plugin = self._from_plugin, None
        return refused is not None

    def at(self, url: str) -> "Kubeconfig":
        """The same user, for a server at another URL that has the same certificate."""
        twin = copy.copy(self)
        twin.url, twin._cluster_entry = url, self._cluster_entry | {"server": url}
        return twin

    def as_text(self, namespace: str, token: str = "") -> str:
        """A kubeconfig with this context alone, which works from any folder.

        With a token, it has none of the user's own credentials.
        """
        name = self._name
        context = {"cluster": name, "user": name, "namespace": namespace}
        file = _File(
            current_context=name,
            contexts=[{"name": name, "context": context}],
            clusters=[{"name": name, "cluster": self._cluster_entry}],
            users=[{"name": name, "user": {"token": token} if token else self._user_entry}],
        )
        return write_yaml({"apiVersion": "v1", "kind": "Config", **msgspec.to_builtins(file)})

    def _tls(self) -> ssl.SSLContext:
        if not self._cluster.insecure_skip_tls_verify:
            # Text between the certificates is allowed, but `ssl` takes only ASCII.
            tls = verifying_context(self._authority.decode("ascii", "ignore") or None)
        elif self._authority:
            raise ValueError("it has both a certificate-authority and insecure-skip-tls-verify")
        else:
            tls = unverified_context()
        user = self._user
        if certificate := _pem(user.client_certificate_data, user.client_certificate):
            _load_client_certificate(tls, certificate, _pem(user.client_key_data, user.client_key))
        return tls

    def _authorization(self) -> str:
        user = self._user
        if token := _token_in(user.token_file) if user.token_file else user.token.strip():
            return f"Bearer {token}"
        if user.username:
            return f"Basic {b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
        has_certificate = user.client_certificate or user.client_certificate_data
        if user.plugin and not has_certificate and (issued := self._ask(user.plugin).token):
            return f"Bearer {issued}"
        return ""

    def _ask(self, plugin: CredentialPlugin) -> Credential:
        with self._plugin_lock:
            if (known := self._from_plugin) and not known.has_expired:
                return known
            credential = plugin.run(self._cluster_for_plugin())
            if certificate := credential.client_certificate_data:
                key = credential.client_key_data or ""
                try:
                    _load_client_certificate(self.tls, certificate.encode(), key.encode())
                except ValueError as error:
                    raise SetupError(f"the credential plugin {plugin.command}: {error}") from None
            self._from_plugin = credential
            return credential

    def _cluster_for_plugin(self) -> Object:
        cluster = self._cluster
        extensions = {each.name: each.extension for each in cluster.extensions}
        facts = {
            "tls-server-name": self.server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify or None,
            "certificate-authority-data": b64encode(self._authority).decode() or None,
            "config": extensions.get(_PLUGINS_EXTENSION),
        }
        return filled({"server": cluster.server}, **facts)


def _typed(value: Any, type_: type[T]) -> T:
    return msgspec.convert(value, type_)


def _without_nulls(value: Any) -> Any:
    """kubectl writes `env: null` and the like for what is not set."""
    if isinstance(value, dict):
        return {name: _without_nulls(part) for name, part in value.items() if part is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _entry(entries: list[Object], part: str, name: str) -> Object:
    found = [each.get(part, {}) for each in entries if each.get("name") == name]
    if len(found) != 1:
        raise ValueError(f'it has {"more than one" if found else "no"} {part} "{name}"')
    return _typed(found[0], Object)


def _anchored(entry: Object, folder: Path) -> Object:
    """The entry with absolute paths. A relative one starts at the kubeconfig's folder."""
    anchored = dict(entry)
    for name in _PATHS:
        if (path := entry.get(name)) and isinstance(path, str):
            anchored[name] = str(folder / path)
    if "exec" in entry:
        command = _typed(entry["exec"], CredentialPlugin).command
        if os.path.dirname(command):  # a bare name is sought in PATH
            anchored["exec"] = entry["exec"] | {"command": str(folder / command)}
    return anchored


def _refuse_unsupported(cluster: _Cluster, user: _User) -> None:
    address = urlsplit(cluster.server)
    if address.scheme not in ("https", "http") or not address.hostname or address.port == 0:
        raise ValueError(f"its server, {cluster.server!r}, is no URL such as https://host:6443")
    if cluster.proxy_url:
        raise ValueError("proxy-url is not supported; connect through `kubectl proxy` instead")
    if user.auth_provider:
        raise ValueError("auth-provider is not supported; use an exec plugin or a token instead")


def _pem(data: str, path: str) -> bytes:
    """What a field holds in base64, or else what is in the file that its twin names."""
    if data:
        return b64decode(data)
    return Path(path).read_bytes() if path else b""


def _load_client_certificate(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    if b"ENCRYPTED" in key:  # OpenSSL would ask at the terminal
        raise ValueError("the client's key has a passphrase, which is not supported")
    try:
        load_identity(tls, certificate + b"\n" + key)
    except ssl.SSLError:
        raise ValueError("the client's certificate and key are not a pair in PEM form") from None


def _token_in(path: str) -> str:
    """It is read anew each time, since whoever wrote it replaces it before it expires."""
    try:
        token = Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise SetupError(f"cannot read the tokenFile {path} ({error.strerror})") from None
    if not token:
        raise SetupError(f"the tokenFile {path} is empty")
    return token


def _impersonation(user: _User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]
