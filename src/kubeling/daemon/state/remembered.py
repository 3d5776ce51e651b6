"""The `--config` that a state directory remembers, until another replaces it.

A start that forgot it would, say, run pods without the seccomp profile that they had. It is the
documents that are kept, not the file's name, since a backup takes them to machines that lack the
file.

Upstream: kubeadm keeps its configuration in ConfigMaps, in cmd/kubeadm/app/phases/uploadconfig.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from kubeling.assembly.configuration import Configuration, configuration_of, read_documents
from kubeling.assembly.manifests import Document
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, RememberedConfig
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.setup_error import SetupError

_KUBELET_PATHS = ("staticPodPath", "resolvConf")


def read_config(file: Path | None) -> RememberedConfig | None:
    """Checks the file, and returns it in the form that is remembered."""
    if file is None:
        return None
    documents = read_documents(file)
    configuration_of(documents)
    return RememberedConfig(str(file.absolute()), [_anchored(each.obj) for each in documents])


def config_in_force(
    given: RememberedConfig | None, known: ClusterFacts | None
) -> RememberedConfig | None:
    """The one that was given to this start, or else the one that is remembered."""
    return given or (known.config if known else None)


def without_kind(config: RememberedConfig, kind: str) -> RememberedConfig:
    return replace(config, documents=[each for each in config.documents if each["kind"] != kind])


def settings_of(config: RememberedConfig | None) -> Configuration:
    """Decodes it again, which may fail: a program that it names may have gone meanwhile."""
    if config is None:
        return Configuration()
    origin = f"the configuration that is remembered from {config.file}"
    try:
        return configuration_of([Document(each, origin) for each in config.documents])
    except SetupError as error:
        raise SetupError(f"{error}, and give it to --config again") from None


def resizes_nodes(config: RememberedConfig | None, known: ClusterFacts | None) -> bool:
    """Whether it gives the nodes other sizes than the configuration that it replaces."""
    return known is not None and _sizes(config) != _sizes(known.config)


def _sizes(config: RememberedConfig | None) -> tuple[object, object]:
    kinds = {each["kind"]: each for each in config.documents} if config else {}
    return dig(kinds, "KubeletConfiguration", "maxPods"), dig(kinds, "SimulatedNodes", "groups")


def reminders(given: RememberedConfig | None, facts: ClusterFacts) -> list[str]:
    """A remark that remembered settings are in use, since their file may have been edited."""
    if given or not (facts.config and facts.config.documents):
        return []
    return [f"The settings are those once read from {facts.config.file}; --config replaces them."]


def record_start(state: StateDir, flags: dict[str, str]) -> list[str]:
    """Records this start, and remarks on each flag that the last had and this one lacks.

    These flags hold for one start only: a cluster is not opened to the network, no component is
    kept from running, and nothing is pretended, because somebody once asked for that.
    """
    with state.changing_inventory() as inventory:
        earlier = inventory.flags.items()
        dropped = [f"{flag} {text}".strip() for flag, text in earlier if flag not in flags]
        inventory.flags = flags
        inventory.has_cluster, inventory.is_inferred = True, False
    return [f"The last start had `{each}`, which this one has not." for each in dropped]


def _anchored(document: Object) -> Object:
    """Relative paths go on meaning the same, wherever the next start is made."""
    match document["kind"]:
        case "KubeletConfiguration":
            paths = (field for field in _KUBELET_PATHS if document.get(field))
            return document | {field: _absolute(document[field]) for field in paths}
        case "AuditLog" if document.get("path") not in (None, "", "-"):
            return document | {"path": _absolute(document["path"])}
        case "LocalCommands":
            return document | {"workingDir": _absolute(document.get("workingDir") or ".")}
    return document


def _absolute(path: str) -> str:
    return str(Path(os.path.expanduser(path)).absolute())
