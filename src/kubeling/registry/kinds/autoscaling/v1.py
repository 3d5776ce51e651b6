"""HorizontalPodAutoscaler as v1 shows it. Every rule is that of the stored version.

Parts of a v1 object's spec and status are in its annotations, which any write may change. So each
write is converted to v2 and cut back there to what it may change: the spec, or the status.

Upstream: pkg/apis/autoscaling/v1.
"""

from msgspec.structs import replace

from kubeling.machinery.objects import Object, filled, updated
from kubeling.machinery.resources import AUTOSCALERS_V1
from kubeling.registry.kinds.autoscaling.conversion import to_v1, to_v2, without_implied_metrics
from kubeling.registry.kinds.autoscaling.v2 import AUTOSCALER, validate_status
from kubeling.registry.rest.columns import Column
from kubeling.registry.rest.kind import Kind, Request, status_view
from kubeling.registry.validation.checks import Check


class _OlderVersion(Kind, frozen=True):
    def with_defaults(self, obj: Object, old: Object | None) -> Object:
        """The behavior gets its defaults later, so that they are not taken for the writer's."""
        return to_v1(to_v2(obj | {"spec": filled(obj["spec"], minReplicas=1)}))

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        return list(map(to_v1, objects))

    async def to_storage(self, obj: Object) -> Object:
        return obj if obj["apiVersion"] == AUTOSCALER.resource.api_version else to_v2(obj)

    def over_stored(
        self, obj: Object, stored: Object, subresource: str, *, is_as_read: bool
    ) -> Object:
        """The way through v1 reorders metrics, and gives a current one an average value of 0."""
        new, shown = to_v2(obj), to_v2(to_v1(stored))
        if is_as_read and (new["spec"], new["status"]) == (shown["spec"], shown["status"]):
            return stored | {"metadata": new["metadata"]}
        if not subresource:
            return new | {"status": stored["status"]}
        if not stored["status"]["currentMetrics"]:
            obj = without_implied_metrics(obj)
        return to_v2(obj) | {"spec": stored["spec"]}


def _prepare(autoscaler: Object, old: Object | None, request: Request) -> Object:
    """Part of the status travels in annotations, which this keeps from changing it."""
    wanted = AUTOSCALER.with_defaults(to_v2(autoscaler), None)
    wanted = updated(wanted, status=to_v2(old)["status"] if old else None)
    decoded, _ = AUTOSCALER.decode(wanted, None)
    return to_v1(AUTOSCALER.prepare(decoded, None, request))


def _absorb_status(body: Object, old: Object) -> Object:
    return to_v1(to_v2(body) | {"spec": to_v2(old)["spec"]})


def _in_stored_form(check: Check) -> Check:
    return lambda root: check(root.holding(to_v2(root.value)))


def _of_stored_form(column: Column) -> Column:
    return replace(column, cell=lambda autoscaler, now: column.cell(to_v2(autoscaler), now))


AUTOSCALER_V1 = _OlderVersion(
    AUTOSCALERS_V1,
    short_names=AUTOSCALER.short_names,
    categories=AUTOSCALER.categories,
    prepare=_prepare,
    validate=_in_stored_form(AUTOSCALER.validate),
    subresources=[replace(status_view(_in_stored_form(validate_status)), absorb=_absorb_status)],
    columns=list(map(_of_stored_form, AUTOSCALER.columns)),
)
