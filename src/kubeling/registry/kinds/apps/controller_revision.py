"""ControllerRevision: one past template of a StatefulSet or DaemonSet, kept for rollbacks.

Its `data` cannot change. Its `revision` can, since a rollback makes an old template the newest.

Upstream: pkg/registry/apps/controllerrevision/strategy.go; pkg/apis/apps/validation/validation.go.
"""

from kubeling.machinery.objects import Object, controller_of
from kubeling.machinery.resources import CONTROLLER_REVISIONS
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field


def _validate(revision: Field) -> None:
    revision["revision"].at_least(0)
    data = revision["data"].immutable()
    if revision.updating:
        return
    if data.value is None:
        data.missing("data is mandatory")
    elif not isinstance(data.value, dict):
        data.missing("data must be a valid JSON object")


def _controller(revision: Object, _: float) -> str:
    if not (owner := controller_of(revision)):
        return "<none>"
    group = owner["apiVersion"].rpartition("/")[0]
    kind = f"{owner['kind']}.{group}" if group else owner["kind"]
    return f"{kind.lower()}/{owner['name']}"


CONTROLLER_REVISION = Kind(
    CONTROLLER_REVISIONS,
    validate=_validate,
    columns=[
        NAME,
        Column("Controller", _controller),
        Column("Revision", value_at("revision", 0)),
        AGE,
    ],
)
