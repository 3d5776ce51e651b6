"""The nodes that a cluster brings with it: this machine, or simulated ones.

A `Machine` is what a kubelet reports of its node: name, address, capacity and labels. For a real
node they are read from the host, and for simulated ones they are made up from a `NodeGroup`.

Upstream: `HollowKubelet`, in pkg/kubemark, is a real kubelet on a fake runtime too.
Differs: one kubelet serves all the simulated nodes, where kubemark runs a process for each.
"""

import contextlib
import itertools
import os
import platform
import re
import shutil
import socket
from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING

from kubeling.assembly.configuration import Configuration
from kubeling.assembly.node_groups import (
    NodeGroup,
    SimulatedNodes,
    capacity_of,
    labels_for,
    taints_of,
)
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.node.reporter import failed_nodes
from kubeling.kubelet.node.status import Machine, NodeTemplate
from kubeling.kubelet.shared.clients import event_source_of
from kubeling.machinery.release import Release
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.rules.local_storage import VOLUME_FOLDER
from kubeling.rules.pods import node_of
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.simulated import SimulatedRuntime, Simulation

if TYPE_CHECKING:
    from kubeling.runtime.process.process import Notice

_NODES_APART = 5_000

_SIMULATED_INFO = {"containerRuntimeVersion": "simulated://1", "osImage": "Kubeling simulation"}
_IDENTITIES = {
    "machineID": "/etc/machine-id",
    "systemUUID": "/sys/class/dmi/id/product_uuid",
    "bootID": "/proc/sys/kernel/random/boot_id",
}
_FIRST_ADDRESS = IPv4Address("198.18.0.1")  # set aside for tests, so it is nobody's
_FIRST_ADOPTED_ADDRESS = IPv4Address("198.19.0.1")


def simulated_kubelet(
    manager: Manager,
    nodes: SimulatedNodes,
    configuration: Configuration,
    member: int = 0,
    api_url: str = "",
) -> Kubelet:
    """The kubelet of all simulated nodes. Its runtime also runs local commands, if any are set.

    `member` keeps the nodes of one control plane apart from those of the others. Pods that run
    local commands find the API at `api_url`.
    """
    clock, simulation = manager.clock, simulation_of(manager)
    runtime = SimulatedRuntime(clock, simulation)
    if configuration.commands:
        from kubeling.runtime.process.folders import ApiAddress
        from kubeling.runtime.process.runtime import LocalPod, ProcessRuntime

        api = ApiAddress(api_url, manager.keys.authority.credential.certificate)
        local_pods: dict[str, LocalPod] = manager.remember("local-pods", dict)
        runtime = ProcessRuntime(
            clock,
            simulation,
            local_pods,
            configuration.commands,
            api,
            failed_nodes(manager),
            configuration.release,
            partial(_record, manager),
        )
    machines = list(simulated_machines(nodes, member, configuration))
    template = _template(member, configuration)
    return Kubelet(manager, runtime, machines, configuration.kubelet, template=template)


def _record(manager: Manager, notice: "Notice") -> None:
    event = Event(notice.pod, notice.reason, notice.message, notice.is_warning)
    manager.recorder.record(event_source_of(node_of(notice.pod)), event)


def _template(member: int, configuration: Configuration) -> NodeTemplate:
    """Each control plane starts elsewhere, so that two which adopt at once do not give the same."""
    return NodeTemplate(
        owner=f"apiserver-{member}",
        capacity=capacity_of(NodeGroup()),
        info=_simulated_info(configuration),
        first_address=str(_FIRST_ADOPTED_ADDRESS + member * _NODES_APART),
        pod_ranges=configuration.pod_ranges,
        last_pod_range=-1 - member * _NODES_APART,
    )


def _simulated_info(configuration: Configuration) -> dict[str, str]:
    return _SIMULATED_INFO | {"kubeletVersion": configuration.release.git_version}


def simulation_of(manager: Manager) -> Simulation:
    """The state of simulated containers. The manager remembers it, so that a fork has it too."""
    return manager.remember("simulation", Simulation)


def simulated_machines(
    nodes: SimulatedNodes, member: int, configuration: Configuration
) -> Iterator[Machine]:
    numbers, pod_ranges = itertools.count(1), configuration.pod_ranges
    info = _simulated_info(configuration)
    for group in nodes.groups:
        capacity, labels, taints = capacity_of(group), labels_for(group), taints_of(group)
        for number in itertools.islice(numbers, group.count):
            name = f"node-{number}-of-{member}" if member else f"node-{number}"
            index = number - 1 + member * _NODES_APART
            address, pod_cidr = str(_FIRST_ADDRESS + index), pod_ranges.numbered(index)
            yield Machine(name, address, pod_cidr, capacity, info, labels, taints=taints)


def host_node_name() -> str:
    """The host's name, made into a DNS label."""
    return re.sub("[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-") or "node-1"


def this_machine(
    name: str, address: str, pod_cidr: str, runtime_version: str, disk: Path, release: Release
) -> Machine:
    capacity = {
        "cpu": str(os.cpu_count() or 1),
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') // 1024}Ki",
        "ephemeral-storage": f"{shutil.disk_usage(disk).total // 1024}Ki",
        "pods": "110",
    }
    info = {
        "kubeletVersion": release.git_version,
        "containerRuntimeVersion": f"containerd://{runtime_version.removeprefix('v')}",
        "kernelVersion": platform.release(),
        "osImage": _distribution(),
    }
    for field, file in _IDENTITIES.items():
        with contextlib.suppress(OSError):
            info[field] = Path(file).read_text(errors="replace").strip()
    annotations = {VOLUME_FOLDER: str(Layout(disk).local_volumes)}
    return Machine(name, address, pod_cidr, capacity, info, annotations=annotations)


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return "Linux"
