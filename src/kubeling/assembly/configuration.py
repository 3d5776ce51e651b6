"""Reads what `--config` and `Cluster(config=...)` say: YAML documents, each chosen by its `kind`.

Kubernetes' programs each read a file of their own, such as a `KubeletConfiguration`. Here they
share a process, so one file may hold a document for each. Those whose `apiVersion` is
`kubeling.io/v1` have no counterpart upstream.

Upstream: the file of `kubeadm init --config`; see cmd/kubeadm/app/componentconfigs.
"""

import re
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from kubeling.assembly.manifests import Document, Manifest, read_manifest
from kubeling.assembly.node_groups import SimulatedNodes
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import updated
from kubeling.machinery.release import Release
from kubeling.machinery.settings import BadSetting, Settings, decode_settings
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.pod_ranges import PodRanges
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.process.settings import LocalCommands

if TYPE_CHECKING:
    from kubeling.network.settings import ClusterConfiguration, KubeProxyConfiguration
    from kubeling.registry.admission.configuration import AdmissionConfiguration
    from kubeling.registry.audit.log_file import AuditLog
    from kubeling.registry.audit.policy import Policy
    from kubeling.registry.auth.oidc.settings import AuthenticationConfiguration
    from kubeling.registry.rest.registry import Authentication
    from kubeling.scheduler.configuration import KubeSchedulerConfiguration
    from kubeling.store.encryption.keyring import Keyring
    from kubeling.store.encryption.settings import EncryptionConfiguration
    from kubeling.transport.client import HttpClient

ENCRYPTION_KINDS = ("EncryptionConfiguration", "EncryptionConfig")
"""The second, with `apiVersion: v1`, is an old misprint that Kubernetes still reads."""

_SERVER = "apiserver.config.k8s.io"
_OLDER_VERSIONS = {
    "AdmissionConfiguration": ("apiserver.k8s.io/v1alpha1",),
    "AuthenticationConfiguration": (f"{_SERVER}/v1beta1", f"{_SERVER}/v1alpha1"),
}
_LIKE_A_KEY = "[A-Za-z0-9+/]{22,}=*"
"""What is kept out of complaints, which may end in a log beside the encrypted data."""


class Configuration(Struct, frozen=True):
    """One field for each kind of document, and None where there is no such document."""

    nodes: SimulatedNodes | None = None
    commands: LocalCommands | None = None
    kubelet: KubeletConfiguration | None = None
    containerd: ContainerdConfiguration | None = None
    scheduler: "KubeSchedulerConfiguration | None" = None
    cluster: "ClusterConfiguration | None" = None
    proxy: "KubeProxyConfiguration | None" = None
    audit_policy: "Policy | None" = None
    audit_log: "AuditLog | None" = None
    admission: "AdmissionConfiguration | None" = None
    authentication: "AuthenticationConfiguration | None" = None
    encryption: "EncryptionConfiguration | None" = None
    release: Release = Release()
    """What the cluster answers as. No document sets it."""
    pretend: bool = False
    """Whether to stand in for what simulated programs would have done. No document sets it."""

    @property
    def ranges(self) -> Ranges:
        return self.cluster.networking.ranges if self.cluster else Ranges()

    @property
    def pod_ranges(self) -> PodRanges:
        pods = self.ranges.pods
        return PodRanges() if pods == Ranges().pods else PodRanges(pods, pods[0])

    def keyring(self) -> "Keyring | None":
        if self.encryption is None:
            return None
        from kubeling.store.encryption.keyring import Keyring

        return Keyring(self.encryption)

    def authenticator(self, http: "HttpClient") -> "Authentication | None":
        if self.authentication is None:
            return None
        from kubeling.registry.auth.oidc.authenticator import ConfiguredAuthentication

        return ConfiguredAuthentication(self.authentication, http)


def _format_of(kind: str) -> tuple[str, str, type[Settings]] | None:
    """The kind's `apiVersion`, its field in `Configuration`, and the class that decodes it."""
    match kind:
        case "SimulatedNodes":
            return "kubeling.io/v1", "nodes", SimulatedNodes
        case "LocalCommands":
            return "kubeling.io/v1", "commands", LocalCommands
        case "ContainerdConfiguration":
            return "kubeling.io/v1", "containerd", ContainerdConfiguration
        case "KubeletConfiguration":
            return "kubelet.config.k8s.io/v1beta1", "kubelet", KubeletConfiguration
        case "KubeSchedulerConfiguration":
            from kubeling.scheduler.configuration import KubeSchedulerConfiguration

            return "kubescheduler.config.k8s.io/v1", "scheduler", KubeSchedulerConfiguration
        case "ClusterConfiguration":
            from kubeling.network.settings import ClusterConfiguration

            return "kubeadm.k8s.io/v1beta4", "cluster", ClusterConfiguration
        case "KubeProxyConfiguration":
            from kubeling.network.settings import KubeProxyConfiguration

            return "kubeproxy.config.k8s.io/v1alpha1", "proxy", KubeProxyConfiguration
        case "Policy":
            from kubeling.registry.audit.policy import Policy

            return "audit.k8s.io/v1", "audit_policy", Policy
        case "AuditLog":
            from kubeling.registry.audit.log_file import AuditLog

            return "kubeling.io/v1", "audit_log", AuditLog
        case "AdmissionConfiguration":
            from kubeling.registry.admission.configuration import AdmissionConfiguration

            return f"{_SERVER}/v1", "admission", AdmissionConfiguration
        case "AuthenticationConfiguration":
            from kubeling.registry.auth.oidc.settings import AuthenticationConfiguration

            return f"{_SERVER}/v1", "authentication", AuthenticationConfiguration
        case "EncryptionConfiguration" | "EncryptionConfig":
            from kubeling.store.encryption.settings import EncryptionConfiguration

            version = "v1" if kind == "EncryptionConfig" else f"{_SERVER}/v1"
            return version, "encryption", EncryptionConfiguration
    return None


def read_configuration(source: Manifest | None) -> Configuration:
    return configuration_of([] if source is None else read_documents(source))


def read_documents(source: Manifest) -> list[Document]:
    try:
        return [_with_plugin_files(each) for each in read_manifest(source)]
    except (BadRequest, OSError) as error:
        why = str(error)
        if isinstance(error, BadRequest):  # it may quote what cannot be parsed
            why = re.sub(f"(?<=['`]){_LIKE_A_KEY}", "...", why)
        raise SetupError(f"{why}; correct the configuration") from None


def _with_plugin_files(document: Document) -> Document:
    """Reads what an AdmissionConfiguration names by `path`, so that it is remembered with it."""
    plugins = document.obj.get("plugins")
    if document.obj["kind"] != "AdmissionConfiguration" or not isinstance(plugins, list):
        return document

    def inline(plugin: Any) -> Any:
        path = plugin.get("path") if isinstance(plugin, dict) else None
        if not (path and isinstance(path, str)) or plugin.get("configuration") is not None:
            return plugin
        found = read_manifest(document.folder / path)
        if found[1:]:
            raise BadRequest(f"{found[1].origin} is one too many for a plugin's settings")
        return updated(plugin, path=None, configuration=found[0].obj if found else None)

    return document._replace(obj=document.obj | {"plugins": [*map(inline, plugins)]})


def configuration_of(documents: list[Document]) -> Configuration:
    """Decodes and checks the documents. Raises SetupError, which names the one at fault."""
    fields: dict[str, Any] = {}
    for document in documents:
        field, settings = _read(document)
        if fields.setdefault(field, settings) is not settings:
            raise SetupError(f"{document.origin} is a second {document.obj['kind']}; keep one")
    configuration = Configuration(**fields)
    if configuration.audit_log and not configuration.audit_policy:
        raise SetupError("an AuditLog would stay empty; add a Policy of audit.k8s.io/v1")
    return configuration


def _read(document: Document) -> tuple[str, Any]:
    obj, origin = document.obj, document.origin
    kind = obj["kind"]
    if (known := _format_of(kind)) is None:
        raise SetupError(f"{origin} is a {kind}, which this Kubeling does not read; remove it")
    api_version, field, settings_class = known
    try:
        if obj["apiVersion"] not in (api_version, *_OLDER_VERSIONS.get(kind, ())):
            raise BadSetting("apiVersion", f"must be {api_version}")
        return field, decode_settings(updated(obj, apiVersion=None, kind=None), settings_class)
    except BadSetting as error:
        why = str(error)
        if kind in ENCRYPTION_KINDS:  # a missing space makes a key a part of a field's name
            why = re.sub(_LIKE_A_KEY, "...", why)
        raise SetupError(f"{origin}: {why}; correct this {kind}") from None
