"""Attaches the controllers and the scheduler to a cluster, except those that `--disable` names.

The load balancer's entry is here and not in `controllers/catalog.py`, because it lives in
`network`, which `controllers` may not import.

Upstream: the `--controllers` flag, and `IsControllerEnabled`, in cmd/kube-controller-manager/app.
Differs: the same flag also turns off the scheduler, the proxy and the DNS server.
"""

from collections.abc import Iterable
from functools import partial
from typing import Self

from kubeling.assembly.configuration import Configuration
from kubeling.controllers.catalog import CONTROLLERS, Context, ControllerEntry
from kubeling.machinery.resources import SERVICES
from kubeling.machinery.setup_error import SetupError
from kubeling.reconcile.lazy_start import LazyStart, Needs
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.scheduler import Scheduler


def _load_balancer(context: Context) -> None:
    from kubeling.network.load_balancers import LoadBalancerController

    LoadBalancerController(context.manager)


_BALANCED: Needs = {SERVICES: lambda service: service["spec"]["type"] == "LoadBalancer"}
ALL_CONTROLLERS = [
    *CONTROLLERS,
    ControllerEntry("service-lb-controller", _BALANCED, _load_balancer),
]
_GROUPS = ("scheduler", "controllers", "proxy", "dns")


def _plain(name: str) -> str:
    """Kubernetes takes both `garbage-collector-controller` and `garbagecollector`."""
    return name.strip().lower().removesuffix("-controller").replace("-", "")


class DisabledComponents(frozenset[str]):
    """The names that were given to `--disable`, each in its shortest spelling."""

    @classmethod
    def without(cls, names: Iterable[str]) -> Self:
        """Raises SetupError if a name is not that of a component."""
        known = [*_GROUPS, *(controller.name for controller in ALL_CONTROLLERS)]
        for name in (names := list(names)):
            if _plain(name) not in map(_plain, known):
                raise SetupError(
                    f"there is no component {name!r} to disable; choose from {', '.join(known)}"
                )
        return cls(map(_plain, names))

    @property
    def as_follower(self) -> "DisabledComponents":
        """Also disables the components that only the elected leader may run."""
        return DisabledComponents({*self, "scheduler", "controllers"})

    def runs_controller(self, name: str) -> bool:
        return self.isdisjoint(("controllers", _plain(name)))

    def attach(self, manager: Manager, configuration: Configuration) -> None:
        """Attaches every controller that is not disabled, and then the scheduler."""
        context = Context(manager, configuration.pod_ranges)
        lazy_start = LazyStart("controllers", manager)
        for entry in (each for each in ALL_CONTROLLERS if self.runs_controller(each.name)):
            if entry.needs:
                lazy_start.add(entry.name, partial(entry.attach, context), entry.needs)
            else:
                entry.attach(context)
        if "scheduler" not in self:
            Scheduler(manager, configuration.scheduler)
