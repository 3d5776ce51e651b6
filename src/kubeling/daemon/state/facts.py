"""`cluster.json`: what was settled when a state directory's cluster was first started.

A later `kubeling up` reads it, so that `--runtime`, `--nodes`, `--etcd` and `--config` need not be
repeated. The field names are a stored format, in this file and in backups.
"""

from pathlib import Path
from typing import Any, Literal

import msgspec

from kubeling.machinery.setup_error import SetupError

FORMAT_VERSION = 1


class DamagedFacts(SetupError):
    """`cluster.json` cannot be decoded. One from a newer Kubeling raises a plain SetupError."""


class EtcdFacts(msgspec.Struct):
    """Where etcd is, as `--etcd` and its three certificate flags said."""

    urls: list[str]
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    member: int | None = None
    """The number of this control plane among those that share the etcd, once it has one."""

    def following(self, before: "EtcdFacts | None") -> "EtcdFacts":
        """These addresses, with the member number that the control plane had before."""
        return msgspec.structs.replace(self, member=before.member if before else None)


class JoinedFacts(msgspec.Struct):
    """How to reach the cluster elsewhere that this machine is a node of."""

    servers: list[str]
    """The one that last worked comes first."""
    authority: str
    """The certificate of the cluster's authority, as PEM."""


class RememberedConfig(msgspec.Struct):
    """What the last `--config` said."""

    file: str
    """For messages. It is read again only for the keys of an EncryptionConfiguration."""
    documents: list[dict[str, Any]]


class ClusterFacts(msgspec.Struct):
    """The contents of `cluster.json`."""

    runtime: Literal["containerd", "simulated"]
    nodes: int
    """How many are simulated."""
    node_name: str
    """The name of this machine as a Node."""
    format_version: int = FORMAT_VERSION
    etcd: EtcdFacts | None = None
    joined: JoinedFacts | None = None
    config: RememberedConfig | None = None
    virtual_time: float | None = None
    """Where the virtual clock stands, in seconds since the Unix epoch. None is the real clock."""

    @property
    def member(self) -> int:
        """This control plane's number on etcd. The first, or one on SQLite, has 0."""
        return (self.etcd.member or 0) if self.etcd else 0


def read_facts(file: Path) -> ClusterFacts | None:
    """None if the file does not exist, as before the first start."""
    if not file.exists():
        return None
    try:
        fields = msgspec.json.decode(file.read_bytes(), type=dict)
        if (version := fields.get("format_version", 1)) > FORMAT_VERSION:
            newer = f"has format version {version}, but this Kubeling reads up to {FORMAT_VERSION}"
            raise SetupError(f"{file} {newer}; upgrade Kubeling to open it")
        return msgspec.convert(fields, ClusterFacts)
    except (ValueError, TypeError) as error:
        why = f"is damaged ({error}); restore a backup, or use another --state-dir"
        raise DamagedFacts(f"{file} {why}") from None
