"""Kubernetes 1.34 in Python. The names here are the public API; every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeling.cluster.embedded import AsyncCluster, Cluster
    from kubeling.cluster.faults import Fault
    from kubeling.cluster.node_groups import NodeGroup
    from kubeling.cluster.spinning import Spinning
    from kubeling.model.errors import (
        AlreadyExists,
        ApiError,
        BadRequest,
        Conflict,
        Forbidden,
        Invalid,
        NotFound,
    )
    from kubeling.model.setup_error import SetupError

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
    "NodeGroup",
    "NotFound",
    "SetupError",
    "Spinning",
]

_HOMES = {
    "AsyncCluster": "cluster.embedded",
    "Cluster": "cluster.embedded",
    "Fault": "cluster.faults",
    "NodeGroup": "cluster.node_groups",
    "SetupError": "model.setup_error",
    "Spinning": "cluster.spinning",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line pays only for what it runs."""
    if name not in __all__:
        raise AttributeError(f"module 'kubeling' has no attribute {name!r}")
    return getattr(import_module(f"kubeling.{_HOMES.get(name, 'model.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
