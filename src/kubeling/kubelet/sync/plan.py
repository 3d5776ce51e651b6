"""The actions that a pod's plan is made of. They are data, which `pods/actions.py` carries out.

Upstream: `podActions`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
"""

from collections.abc import Mapping
from typing import NamedTuple

from kubeling.machinery.objects import Object
from kubeling.runtime.state import Container, Sandbox


class RunSandbox(NamedTuple):
    """Makes the pod's namespaces and network. `attempt` counts its earlier sandboxes."""

    attempt: int


class StopSandbox(NamedTuple):
    sandbox: Sandbox


class Start(NamedTuple):
    """Starts a new run of a container."""

    spec: Object
    attempt: int
    """The `restartCount` that it will show."""
    restart_delay: float
    """How long after this run ends the next may begin."""


class Stop(NamedTuple):
    """Planned again and again until the container has ended."""

    container: Container
    kill_at: float
    why: str = ""
    """The message of the `Killing` event."""
    again: bool = False
    """Whether to start the container again afterwards, whatever its exit code."""


class Resize(NamedTuple):
    """Gives running containers these `resources`."""

    sizes: Mapping[Container, Object]


class Remove(NamedTuple):
    """Removes a run that has ended, with its log."""

    container: Container


Action = RunSandbox | StopSandbox | Start | Stop | Resize | Remove
