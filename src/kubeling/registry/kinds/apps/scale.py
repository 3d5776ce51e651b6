"""The `scale` subresource of the kinds that have `spec.replicas`.

It shows any workload as a Scale: the replicas wanted, those that exist, and the selector as text.
So `kubectl scale` and the autoscaler work on kinds that they know nothing else about.

Upstream: ScaleREST, in pkg/registry/apps/deployment/storage/storage.go.
"""

from collections.abc import Callable

from kubeling.machinery.objects import Object, filled, with_spec
from kubeling.machinery.resources import SCALE
from kubeling.registry.rest.kind import Kind, View
from kubeling.registry.validation.checks import Field

_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def _validate(scale: Field) -> None:
    scale["spec"]["replicas"].at_least(0)


SCALE_KIND = Kind(SCALE, validate=_validate)


def scale_view(selector_text: Callable[[Object], str]) -> View:
    def show(workload: Object) -> Object:
        status = {"replicas": workload["status"].get("replicas", 0)}
        return SCALE.type_meta | {
            "metadata": {name: workload["metadata"][name] for name in _METADATA},
            "spec": filled({}, replicas=workload["spec"]["replicas"] or None),
            "status": filled(status, selector=selector_text(workload) or None),
        }

    def absorb(scale: Object, workload: Object) -> Object:
        return with_spec(workload, replicas=scale["spec"].get("replicas", 0))

    return View("scale", absorb, body=SCALE_KIND, show=show)
