"""The settings of an extender: where it is, how to trust it, and what it is asked.

Upstream: `Extender`, in staging/src/k8s.io/kube-scheduler/config/v1/types.go.
"""

import ssl
from functools import cached_property
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field

from kubeling.machinery.names import is_extended_resource
from kubeling.machinery.settings import BadSetting, Duration, Settings
from kubeling.transport.tls import load_identity, unverified_context, verifying_context


class _ManagedResource(Settings, frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not is_extended_resource(self.name):
            raise BadSetting("name", f"{self.name} is an invalid extended resource name")


class _Tls(Settings, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ExtenderSettings(Settings, frozen=True, dict=True):
    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(lt=2**31)] = 0
    enable_https: bool = field(name="enableHTTPS", default=False)
    tls_config: _Tls = _Tls()
    http_timeout: Duration = Duration(0)
    node_cache_capable: bool = False
    managed_resources: tuple[_ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        url = urlsplit(self.url_prefix)
        # One without verbs is never asked. It only names resources for the scheduler to ignore.
        asked = self.filter_verb or self.prioritize_verb or self.preempt_verb or self.bind_verb
        if asked and (url.scheme not in ("http", "https") or not url.hostname):
            raise BadSetting("urlPrefix", "must be an http or https URL")
        if self.http_timeout < 0:
            raise BadSetting("httpTimeout", "must be zero or positive")
        if self.prioritize_verb and self.weight <= 0:
            raise BadSetting("weight", "must be positive for an extender that prioritizes")
        try:
            self.tls  # noqa: B018 (a missing file is refused now, and not at the first pod)
        except (OSError, ValueError) as error:
            raise BadSetting("tlsConfig", f"cannot be used: {error}") from None

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        if urlsplit(self.url_prefix).scheme != "https":
            return None
        tls = self.tls_config
        authority = _content(tls.ca_data, tls.ca_file)
        # Kubernetes takes `enableHTTPS` without a CA as leave to trust any certificate.
        if tls.insecure or (self.enable_https and not authority):
            context = unverified_context()
        else:
            context = verifying_context(authority.decode() or None)
        if certificate := _content(tls.cert_data, tls.cert_file):
            load_identity(context, certificate + b"\n" + _content(tls.key_data, tls.key_file))
        return context


def _content(data: bytes, file: str) -> bytes:
    return data or (Path(file).read_bytes() if file else b"")
