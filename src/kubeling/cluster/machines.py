"""The nodes that a cluster brings with it: this machine, or simulated ones."""

import os
import platform
import re
import shutil
import socket
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from kubeling.client.runner import Runner
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.node import Machine
from kubeling.model.setup_error import SetupError
from kubeling.runtime.simulated import SimulatedRuntime, Simulation

MOST_NODES = 20_000
_NODES_APART = 5_000

_SIMULATED_CAPACITY = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
_SIMULATED_INFO = {"containerRuntimeVersion": "simulated://1", "osImage": "Kubeling simulation"}
_FIRST_ADDRESS = IPv4Address("198.18.0.1")  # set aside for tests, so it is nobody's
_POD_SPACE, _FIRST_POD_RANGE = IPv4Network("10.128.0.0/9"), IPv4Address("10.244.0.0")


def check_node_count(count: int) -> None:
    if type(count) is not int or not 0 <= count <= MOST_NODES:
        raise SetupError(f"cannot simulate {count!r} nodes; choose from 0 to {MOST_NODES}")


def simulated_kubelet(runner: Runner, count: int, member: int = 0) -> Kubelet:
    """`member` keeps the nodes of one control plane apart from those of the others."""
    runtime = SimulatedRuntime(runner.clock, runner.remember("simulation", Simulation))
    return Kubelet(runner, runtime, [_simulated(index, member) for index in range(count)])


def _simulated(index: int, member: int) -> Machine:
    name = f"node-{index + 1}-of-{member}" if member else f"node-{index + 1}"
    index += member * _NODES_APART
    offset = int(_FIRST_POD_RANGE) - int(_POD_SPACE[0]) + 256 * index
    pod_cidr = f"{_POD_SPACE[offset % _POD_SPACE.num_addresses]}/24"
    address = str(_FIRST_ADDRESS + index)
    return Machine(name, address, pod_cidr, _SIMULATED_CAPACITY, _SIMULATED_INFO)


def host_node_name() -> str:
    return re.sub("[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-") or "node-1"


def this_machine(name: str, subnet: IPv4Network, runtime_version: str, disk: Path) -> Machine:
    capacity = {
        "cpu": str(os.cpu_count() or 1),
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') // 1024}Ki",
        "ephemeral-storage": f"{shutil.disk_usage(disk).total // 1024}Ki",
        "pods": "110",
    }
    info = {
        "containerRuntimeVersion": f"containerd://{runtime_version.removeprefix('v')}",
        "kernelVersion": platform.release(),
        "osImage": _distribution(),
    }
    return Machine(name, str(subnet[1]), str(subnet), capacity, info)


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return "Linux"
