"""What the kubelet decides for a pod, as data."""

from collections.abc import Mapping
from typing import NamedTuple

from kubeling.machinery.objects import Object
from kubeling.runtime.state import Container, Sandbox


class RunSandbox(NamedTuple):
    attempt: int


class StopSandbox(NamedTuple):
    sandbox: Sandbox


class Start(NamedTuple):
    spec: Object
    attempt: int
    restart_delay: float


class Stop(NamedTuple):
    """Planned again and again until the container has ended."""

    container: Container
    kill_at: float
    why: str = ""
    again: bool = False


class Resize(NamedTuple):
    sizes: Mapping[Container, Object]


class Remove(NamedTuple):
    container: Container


Action = RunSandbox | StopSandbox | Start | Stop | Resize | Remove
