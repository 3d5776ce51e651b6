"""The ContainerdConfiguration document: where images come from, and what runs containers.

Upstream: none; an administrator writes containerd's own `config.toml`.
"""

import re
from urllib.parse import urlsplit

import msgspec

from kubeling.machinery.settings import BadSetting, Settings

_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?|_default")
_HANDLER = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


class ImageRegistry(Settings, frozen=True):
    mirrors: tuple[str, ...] = ()
    """Tried in order, before the registry itself."""
    plain_http: bool = msgspec.field(default=False, name="plainHTTP")
    ca_file: str = ""
    skip_verify: bool = False

    def __post_init__(self) -> None:
        for url in self.mirrors:
            if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
                raise BadSetting("mirrors", f"{url!r} must be a URL such as https://mirror.example")
        if self.ca_file and not self.ca_file.startswith("/"):
            raise BadSetting("caFile", "must be an absolute path")


class Proxy(Settings, frozen=True):
    """What is left out comes from Kubeling's own environment."""

    http: str | None = None
    https: str | None = None
    no_proxy: str | None = None

    def variables(self) -> dict[str, str]:
        given = {"http_proxy": self.http, "https_proxy": self.https, "no_proxy": self.no_proxy}
        return {
            spelling: value
            for name, value in given.items()
            for spelling in (name, name.upper())
            if value is not None
        }


class Handler(Settings, frozen=True):
    """The program behind a RuntimeClass."""

    type: str = "io.containerd.runc.v2"
    binary: str = ""
    """For a program that stands in for runc, such as crun."""


class ContainerdConfiguration(Settings, frozen=True):
    registries: dict[str, ImageRegistry] = msgspec.field(default_factory=dict)
    proxy: Proxy = Proxy()
    runtimes: dict[str, Handler] = msgspec.field(default_factory=dict)
    """By the `handler` of a RuntimeClass. `runc` is always there."""

    def __post_init__(self) -> None:
        for host in self.registries:
            if not _HOST.fullmatch(host):
                raise BadSetting("registries", f"{host!r} must be a host, with or without a port")
        for name in self.runtimes:
            if not _HANDLER.fullmatch(name):
                raise BadSetting("runtimes", f"{name!r} must be a DNS label")
