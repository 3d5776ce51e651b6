"""Which of the parts that work through a client are to run."""

from collections.abc import Iterable
from typing import Any, Self

from kubeling.client.controller import Controller
from kubeling.client.runner import Runner
from kubeling.cluster.configuration import Configuration
from kubeling.controllers.catalog import CONTROLLERS
from kubeling.controllers.nodes.pod_cidrs import NodeIpamController
from kubeling.model.setup_error import SetupError
from kubeling.network.load_balancers import LoadBalancerController
from kubeling.scheduler.scheduler import Scheduler

_CONTROLLERS: tuple[type[Controller[Any]], ...] = (*CONTROLLERS, LoadBalancerController)
_GROUPS = ("scheduler", "controllers", "proxy", "dns")


def _plain(name: str) -> str:
    """Kubernetes takes both `garbage-collector-controller` and `garbagecollector`."""
    return name.strip().lower().removesuffix("-controller").replace("-", "")


class Parts(frozenset[str]):
    """The names of those that are disabled."""

    @classmethod
    def without(cls, names: Iterable[str]) -> Self:
        known = [*_GROUPS, *(controller.name for controller in _CONTROLLERS)]
        for name in (names := list(names)):
            if _plain(name) not in map(_plain, known):
                raise SetupError(
                    f"there is no part {name!r} to disable; choose from {', '.join(known)}"
                )
        return cls(map(_plain, names))

    @property
    def as_follower(self) -> "Parts":
        """Without those that only one control plane may run at a time."""
        return Parts({*self, "scheduler", "controllers"})

    def runs_controller(self, name: str) -> bool:
        return self.isdisjoint(("controllers", _plain(name)))

    def attach(self, runner: Runner, configuration: Configuration) -> None:
        for controller in (each for each in _CONTROLLERS if self.runs_controller(each.name)):
            if controller is NodeIpamController:
                NodeIpamController(runner, configuration.pod_ranges)
            else:
                controller(runner)
        if "scheduler" not in self:
            Scheduler(runner, configuration.scheduler)
