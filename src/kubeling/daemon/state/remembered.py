"""The `--config` that a state directory remembers, until another replaces it.

A start that forgot it would, say, run pods without the seccomp profile that they had. It is the
documents that are kept, not the file's name, since a backup takes them to machines that lack the
file.

The exception is an EncryptionConfiguration. Its keys would protect nothing if they lay beside the
data. In its place stands a document that has only the name of its file, which each start reads.

Upstream: kubeadm keeps its configuration in ConfigMaps, in cmd/kubeadm/app/phases/uploadconfig.
"""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from kubeling.assembly.configuration import (
    ENCRYPTION_KINDS,
    Configuration,
    configuration_of,
    read_documents,
)
from kubeling.assembly.manifests import Document
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, RememberedConfig
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.setup_error import SetupError

_KUBELET_PATHS = ("staticPodPath", "resolvConf")
_KEYS_FILE = "keysAreIn"


def read_config(file: Path | None) -> RememberedConfig | None:
    """Checks the file, and returns it in a form that holds wherever the next start is made."""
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


def without_encryption(config: RememberedConfig) -> RememberedConfig:
    others = [each for each in config.documents if each["kind"] not in ENCRYPTION_KINDS]
    return replace(config, documents=others)


def without_secrets(config: RememberedConfig | None) -> RememberedConfig | None:
    """The form that may be written down."""
    if config is None or (document := _encryption_in(config)) is None or _KEYS_FILE in document:
        return config
    pointer = {field: document[field] for field in ("apiVersion", "kind")}
    others = without_encryption(config).documents
    return replace(config, documents=[*others, pointer | {_KEYS_FILE: config.file}])


def with_encryption_of(
    config: RememberedConfig | None, present: RememberedConfig | None
) -> RememberedConfig | None:
    """For a restore, which must not turn encryption off, nor go back to an older file of keys."""
    if present is None or (pointer := _encryption_in(present)) is None:
        return config
    config = without_encryption(config or present)
    return replace(config, documents=[*config.documents, pointer])


def encryption_only(config: RememberedConfig | None) -> Configuration:
    """Its EncryptionConfiguration, if it has one and the file can be read. Else it is empty."""
    if config and (pointer := _encryption_in(config)):
        with contextlib.suppress(SetupError):
            return configuration_of([_with_keys(pointer)])
    return Configuration()


def settings_of(config: RememberedConfig | None) -> Configuration:
    """Decodes it again, which may fail: a program that it names may have gone meanwhile."""
    if config is None:
        return Configuration()
    origin = f"the configuration that is remembered from {config.file}"
    documents = [
        _with_keys(each) if _KEYS_FILE in each else Document(each, origin)
        for each in config.documents
    ]
    try:
        return configuration_of(documents)
    except SetupError as error:
        raise SetupError(f"{error}, and give it to --config again") from None


def _encryption_in(config: RememberedConfig) -> Object | None:
    return next((each for each in config.documents if each["kind"] in ENCRYPTION_KINDS), None)


def _with_keys(pointer: Object) -> Document:
    """The EncryptionConfiguration that its file now has. What was a pipe is not opened again."""
    file = Path(pointer[_KEYS_FILE])
    documents = read_documents(file) if os.path.isfile(file) or os.path.isdir(file) else []
    found = [each for each in documents if each.obj["kind"] in ENCRYPTION_KINDS]
    if not found:
        raise SetupError(
            f"this cluster's EncryptionConfiguration is no longer in {file}, and its keys are kept "
            "nowhere else; put it back, or give --config again"
        )
    configuration_of(found)  # refuses a second one
    return found[0]


def resizes_nodes(config: RememberedConfig | None, known: ClusterFacts | None) -> bool:
    """Whether it gives the nodes other sizes than the configuration that it replaces."""
    return known is not None and _sizes(config) != _sizes(known.config)


def _sizes(config: RememberedConfig | None) -> tuple[object, object]:
    kinds = {each["kind"]: each for each in config.documents} if config else {}
    return dig(kinds, "KubeletConfiguration", "maxPods"), dig(kinds, "SimulatedNodes", "groups")


def reminders(given: RememberedConfig | None, facts: ClusterFacts) -> list[str]:
    """A remark that remembered settings are in use, since their file may have been edited."""
    if given or not (facts.config and without_encryption(facts.config).documents):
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
