"""ComponentStatus: the deprecated way to ask whether the control plane is up.

Upstream: pkg/registry/core/componentstatus/rest.go.
Differs: three healthy objects are stored at the start, where Kubernetes probes on each read.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import COMPONENT_STATUSES
from kubeling.registry.rest.columns import NAME, Cell, Column
from kubeling.registry.rest.kind import Kind


class _Report(Kind, frozen=True):
    """Its objects are shown as Kubernetes shows them, which is as if they were never stored."""

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        return [obj | {"metadata": {"name": name_of(obj)}} for obj in objects]


def components() -> Iterator[Object]:
    """They share the API server's process, so they are up whenever it can answer."""
    healthy = {"type": "Healthy", "status": "True", "message": "ok"}
    for name in ("controller-manager", "etcd-0", "scheduler"):
        yield COMPONENT_STATUSES.type_meta | {"metadata": {"name": name}, "conditions": [healthy]}


def _health(component: Object, _: float) -> str:
    return "Healthy" if component["conditions"][0]["status"] == "True" else "Unhealthy"


def _condition_field(field: str) -> Cell:
    return lambda component, _: component["conditions"][0].get(field, "")


COMPONENT_STATUS = _Report(
    COMPONENT_STATUSES,
    short_names=("cs",),
    verbs=("get", "list"),
    columns=[
        NAME,
        Column("Status", _health),
        Column("Message", _condition_field("message")),
        Column("Error", _condition_field("error")),
    ],
    warning="v1 ComponentStatus is deprecated in v1.19+",
)
