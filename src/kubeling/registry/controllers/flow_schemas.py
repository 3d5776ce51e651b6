"""Keeps each FlowSchema's `Dangling` condition: whether its priority level is missing.

A FlowSchema names a PriorityLevelConfiguration, and either may be created first, so validation
cannot check the name. The condition tells the user instead. It is written with a forced apply,
which leaves other writers' conditions alone, and only if it is wrong, so a start writes nothing.

Upstream: configController, in staging/src/k8s.io/apiserver/pkg/util/flowcontrol/apf_controller.go.
Differs: this keeps only the condition. Each server steers requests in `apiserver/fairness`.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.objects import Object, name_of, text_at, with_status
from kubeling.machinery.resources import FLOW_SCHEMAS, PRIORITY_LEVELS
from kubeling.reconcile.manager import Manager
from kubeling.registry.kinds.flowcontrol import initial
from kubeling.registry.rest.applying import apply
from kubeling.registry.rest.registry import Registry

_MANAGER = "api-priority-and-fairness-config-consumer-v1"


def _level_of(schema: Object) -> str:
    return text_at(schema, "spec", "priorityLevelConfiguration", "name")


def _dangling(level: str, *, exists: bool) -> Object:
    outcome = "and it exists" if exists else "but there is no such object"
    return {
        "type": "Dangling",
        "status": str(not exists),
        "reason": "Found" if exists else "NotFound",
        "message": "This FlowSchema references the PriorityLevelConfiguration object named "
        f'"{level}" {outcome}',
    }


def initial_objects(now: str) -> Iterator[Object]:
    """The default FlowSchemas, with their condition already set, and their priority levels."""
    for schema in initial.objects_of(FLOW_SCHEMAS, initial.flow_schemas()):
        found = _dangling(_level_of(schema), exists=True)
        yield with_status(schema, conditions=set_condition([], found, now))
    yield from initial.objects_of(PRIORITY_LEVELS, initial.priority_levels())


def _by_level(schema: Object) -> list[str]:
    return [_level_of(schema)]


class FlowSchemaController:
    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._queue = manager.queue("flow-schemas", self._reconcile, workers=1)
        self._levels = manager.informer(PRIORITY_LEVELS)
        self._schemas = manager.informer(FLOW_SCHEMAS)
        self._levels.on_change(self._on_level)
        self._schemas.on_change(lambda _, new: self._wake(new))

    def _on_level(self, old: Object | None, new: Object | None) -> None:
        for schema in self._schemas.find(_by_level, name_of(new or old or {})):
            self._wake(schema)

    def _wake(self, schema: Object | None) -> None:
        if schema and self._correction(schema):
            self._queue.add(name_of(schema))

    def _correction(self, schema: Object) -> Object | None:
        """The condition that the FlowSchema should have, or None if it has it."""
        level = _level_of(schema)
        wanted = _dangling(level, exists=self._levels.get(("", level)) is not None)
        current = find_condition(conditions_of(schema), "Dangling") or {}
        if wanted.items() <= current.items():
            return None
        is_same_status = current.get("status") == wanted["status"]
        since = current.get("lastTransitionTime") if is_same_status else None
        return wanted | {"lastTransitionTime": since or self._registry.timestamp()}

    async def _reconcile(self, name: str) -> None:
        if (schema := self._schemas.get(("", name))) and (condition := self._correction(schema)):
            config = {"metadata": {"name": name}, "status": {"conditions": [condition]}}
            request = self._registry.request(FLOW_SCHEMAS, "", name)
            request = replace(request, subresource="status", manager=_MANAGER)
            await apply(self._registry, request, FLOW_SCHEMAS.type_meta | config, force=True)
