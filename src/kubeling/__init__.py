"""Kubernetes 1.34 in Python. The names here are the public API; every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeling.cluster.embedded import Cluster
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
    "BadRequest",
    "Cluster",
    "Conflict",
    "Forbidden",
    "Invalid",
    "NotFound",
    "SetupError",
]

_HOMES = {"Cluster": "cluster.embedded", "SetupError": "model.setup_error"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line pays only for what it runs."""
    if name not in __all__:
        raise AttributeError(f"module 'kubeling' has no attribute {name!r}")
    return getattr(import_module(f"kubeling.{_HOMES.get(name, 'model.errors')}"), name)
