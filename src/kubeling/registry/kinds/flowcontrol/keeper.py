"""Keeps each FlowSchema's `Dangling` condition: whether its priority level is missing."""

from kubeling.client.runner import Runner
from kubeling.model.conditions import conditions_of, find_condition
from kubeling.model.objects import Object, name_of
from kubeling.registry.applying import apply
from kubeling.registry.kinds.flowcontrol.flow_schema import FLOW_SCHEMA, dangling, level_of
from kubeling.registry.kinds.flowcontrol.priority_level import PRIORITY_LEVEL
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request

_MANAGER = "api-priority-and-fairness-config-consumer-v1"


def _by_level(schema: Object) -> list[str]:
    return [level_of(schema)]


class FlowSchemaKeeper:
    def __init__(self, registry: Registry, runner: Runner) -> None:
        self._registry = registry
        self._queue = runner.queue("flow-schemas", self._reconcile, workers=1)
        self._levels = runner.informer(PRIORITY_LEVEL.resource)
        self._schemas = runner.informer(FLOW_SCHEMA.resource)
        self._levels.on_change(self._on_level)
        self._schemas.on_change(lambda _, new: self._wake(new))

    def _on_level(self, old: Object | None, new: Object | None) -> None:
        for schema in self._schemas.find(_by_level, name_of(new or old or {})):
            self._wake(schema)

    def _wake(self, schema: Object | None) -> None:
        if schema and self._correction(schema):
            self._queue.add(name_of(schema))

    def _correction(self, schema: Object) -> Object | None:
        level, before = level_of(schema), conditions_of(schema)
        wanted = dangling(level, exists=self._levels.get(("", level)) is not None)
        if wanted.items() <= (current := find_condition(before, "Dangling") or {}).items():
            return None
        since = (
            current.get("lastTransitionTime") if current.get("status") == wanted["status"] else None
        )
        return wanted | {"lastTransitionTime": since or self._registry.timestamp()}

    async def _reconcile(self, name: str) -> None:
        if (schema := self._schemas.get(("", name))) and (condition := self._correction(schema)):
            config = {"metadata": {"name": name}, "status": {"conditions": [condition]}}
            request = Request(FLOW_SCHEMA, "", name, "status", manager=_MANAGER)
            await apply(
                self._registry, request, FLOW_SCHEMA.resource.type_meta | config, force=True
            )
