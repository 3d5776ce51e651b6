"""Which of the parts that work through a client are to run."""

from collections.abc import Iterable
from functools import partial
from pkgutil import resolve_name
from typing import Self

from kubeling.assembly.configuration import Configuration
from kubeling.controllers.catalog import CONTROLLERS, ControllerEntry
from kubeling.controllers.node_ipam import NodeIpamController
from kubeling.machinery.resources import SERVICES
from kubeling.machinery.setup_error import SetupError
from kubeling.reconcile.lazy_start import LazyStart
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.scheduler import Scheduler

_LOAD_BALANCERS = ControllerEntry(
    "service-lb-controller",
    "kubeling.network.load_balancers:LoadBalancerController",
    {SERVICES: lambda service: service["spec"]["type"] == "LoadBalancer"},
)
ALL_CONTROLLERS = (*CONTROLLERS, _LOAD_BALANCERS)
_GROUPS = ("scheduler", "controllers", "proxy", "dns")


def _plain(name: str) -> str:
    """Kubernetes takes both `garbage-collector-controller` and `garbagecollector`."""
    return name.strip().lower().removesuffix("-controller").replace("-", "")


class DisabledComponents(frozenset[str]):
    """The names of those that are disabled."""

    @classmethod
    def without(cls, names: Iterable[str]) -> Self:
        known = [*_GROUPS, *(controller.name for controller in ALL_CONTROLLERS)]
        for name in (names := list(names)):
            if _plain(name) not in map(_plain, known):
                raise SetupError(
                    f"there is no part {name!r} to disable; choose from {', '.join(known)}"
                )
        return cls(map(_plain, names))

    @property
    def as_follower(self) -> "DisabledComponents":
        """Without those that only one control plane may run at a time."""
        return DisabledComponents({*self, "scheduler", "controllers"})

    def runs_controller(self, name: str) -> bool:
        return self.isdisjoint(("controllers", _plain(name)))

    def attach(self, manager: Manager, configuration: Configuration) -> None:
        standby = LazyStart("controllers", manager)
        for entry in (each for each in ALL_CONTROLLERS if self.runs_controller(each.name)):
            if entry.needs:
                standby.add(
                    entry.name, partial(_attach, entry, manager, configuration), entry.needs
                )
            else:
                _attach(entry, manager, configuration)
        if "scheduler" not in self:
            Scheduler(manager, configuration.scheduler)


def _attach(entry: ControllerEntry, manager: Manager, configuration: Configuration) -> None:
    if (controller := resolve_name(entry.home)) is NodeIpamController:
        NodeIpamController(manager, configuration.pod_ranges)
    else:
        controller(manager)
