"""Kubernetes 1.34 in Python. The names here are the public API; every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeling.assembly.node_groups import NodeGroup
    from kubeling.control.faults import Fault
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
    "NodeGroup",
    "NotFound",
    "SetupError",
    "Spinning",
]

_HOMES = {
    "AsyncCluster": "embedded.cluster",
    "Cluster": "embedded.cluster",
    "Fault": "control.faults",
    "NodeGroup": "assembly.node_groups",
    "SetupError": "machinery.setup_error",
    "Spinning": "control.spinning",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line pays only for what it runs."""
    if name not in __all__:
        raise AttributeError(f"module 'kubeling' has no attribute {name!r}")
    return getattr(import_module(f"kubeling.{_HOMES.get(name, 'machinery.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
