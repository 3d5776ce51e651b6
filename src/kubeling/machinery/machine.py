"""This machine, by the names that Kubernetes and container images use."""

import platform
import sys

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURES.get(machine, machine)


def operating_system() -> str:
    return "windows" if sys.platform == "win32" else sys.platform
