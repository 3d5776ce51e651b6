"""What `--config` and `Cluster(config=...)` say: YAML documents, each read by its `kind`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from kubeling.assembly.manifests import Document, Manifest, read_manifest
from kubeling.assembly.node_groups import SimulatedNodes
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import updated
from kubeling.machinery.settings import BadSetting, decode_settings
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.pod_ranges import PodRanges
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.process.settings import LocalCommands

if TYPE_CHECKING:
    from kubeling.network.settings import ClusterConfiguration, KubeProxyConfiguration
    from kubeling.scheduler.configuration import KubeSchedulerConfiguration


class Configuration(Struct, frozen=True):
    """One field for each kind of document, and None where there is no such document."""

    nodes: SimulatedNodes | None = None
    commands: LocalCommands | None = None
    kubelet: KubeletConfiguration | None = None
    containerd: ContainerdConfiguration | None = None
    scheduler: "KubeSchedulerConfiguration | None" = None
    cluster: "ClusterConfiguration | None" = None
    proxy: "KubeProxyConfiguration | None" = None

    @property
    def ranges(self) -> Ranges:
        return self.cluster.networking.ranges if self.cluster else Ranges()

    @property
    def pod_ranges(self) -> PodRanges:
        pods = self.ranges.pods
        return PodRanges() if pods == Ranges().pods else PodRanges(pods, pods[0])


class _Reader(NamedTuple):
    api_version: str
    field: str
    module: str
    """Has a Settings class that is named as the kind. It is imported only if that is used."""


_READERS: dict[str, _Reader] = {
    "KubeSchedulerConfiguration": _Reader(
        "kubescheduler.config.k8s.io/v1", "scheduler", "kubeling.scheduler.configuration"
    ),
    "ClusterConfiguration": _Reader(
        "kubeadm.k8s.io/v1beta4", "cluster", "kubeling.network.settings"
    ),
    "KubeProxyConfiguration": _Reader(
        "kubeproxy.config.k8s.io/v1alpha1", "proxy", "kubeling.network.settings"
    ),
    "SimulatedNodes": _Reader("kubeling.io/v1", "nodes", "kubeling.assembly.node_groups"),
    "LocalCommands": _Reader("kubeling.io/v1", "commands", "kubeling.runtime.process.settings"),
    "KubeletConfiguration": _Reader(
        "kubelet.config.k8s.io/v1beta1", "kubelet", "kubeling.kubelet.shared.settings"
    ),
    "ContainerdConfiguration": _Reader(
        "kubeling.io/v1", "containerd", "kubeling.runtime.containerd.settings"
    ),
}


def read_configuration(source: Manifest | None) -> Configuration:
    return configuration_of([] if source is None else read_documents(source))


def read_documents(source: Manifest) -> list[Document]:
    try:
        return read_manifest(source)
    except (BadRequest, OSError) as error:
        raise SetupError(f"{error}; correct the configuration") from None


def configuration_of(documents: list[Document]) -> Configuration:
    fields: dict[str, Any] = {}
    for document in documents:
        field, settings = _read(document)
        if fields.setdefault(field, settings) is not settings:
            raise SetupError(f"{document.origin} is a second {document.obj['kind']}; keep one")
    return Configuration(**fields)


def _read(document: Document) -> tuple[str, Any]:
    obj, origin = document
    kind = obj["kind"]
    if (reader := _READERS.get(kind)) is None:
        raise SetupError(f"{origin} is a {kind}, which this Kubeling does not read; remove it")
    try:
        if obj["apiVersion"] != reader.api_version:
            raise BadSetting("apiVersion", f"must be {reader.api_version}")
        shape = getattr(import_module(reader.module), kind)
        return reader.field, decode_settings(updated(obj, apiVersion=None, kind=None), shape)
    except BadSetting as error:
        raise SetupError(f"{origin}: {error}; correct this {kind}") from None
