"""Kubernetes 1.34 in Python. The names here are the public API; every submodule is private.

`Cluster` starts a whole cluster inside your program. To read the source, begin with
`kubeling.assembly`, which puts the components together and says where each one lives.

Upstream: none; Kubernetes is a set of programs, each with a folder in cmd.
Differs: the API server, the controllers, the scheduler and the kubelet share one process.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeling.assembly.node_groups import NodeGroup
    from kubeling.control.faults import Fault
    from kubeling.control.needs_simulation import NeedsSimulation
    from kubeling.control.spinning import Spinning
    from kubeling.embedded.cluster import AsyncCluster, Cluster
    from kubeling.machinery.errors import (
        AlreadyExists,
        ApiError,
        BadRequest,
        Conflict,
        Forbidden,
        Invalid,
        NotFound,
    )
    from kubeling.machinery.setup_error import SetupError

__all__ = [
    "AlreadyExists",
    "ApiError",
    "AsyncCluster",
    "BadRequest",
    "Cluster",
    "Conflict",
    "Fault",
    "Forbidden",
    "Invalid",
    "NeedsSimulation",
    "NodeGroup",
    "NotFound",
    "SetupError",
    "Spinning",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line and pytest pay only for what they run."""
    match name:
        case "Cluster" | "AsyncCluster":
            from kubeling.embedded import cluster

            return getattr(cluster, name)
        case "NodeGroup":
            from kubeling.assembly.node_groups import NodeGroup

            return NodeGroup
        case "Fault":
            from kubeling.control.faults import Fault

            return Fault
        case "NeedsSimulation":
            from kubeling.control.needs_simulation import NeedsSimulation

            return NeedsSimulation
        case "Spinning":
            from kubeling.control.spinning import Spinning

            return Spinning
        case "SetupError":
            from kubeling.machinery.setup_error import SetupError

            return SetupError
        case _ if name in __all__:
            from kubeling.machinery import errors

            return getattr(errors, name)
    raise AttributeError(f"module 'kubeling' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
