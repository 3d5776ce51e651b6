"""A profile: which plugins run at each extension point, in what order and with what arguments.

A pod chooses its profile by `spec.schedulerName`. A profile starts from the built-in plugins.
`multiPoint` then enables or disables a plugin at all of its extension points, and the list of a
single point overrides that.

Upstream: `mergePlugins`, in pkg/scheduler/apis/config/v1/default_plugins.go, and
`expandMultiPointPlugins`, in pkg/scheduler/framework/runtime/framework.go.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, field, structs

from kubeling.machinery.objects import Object
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.scheduler.configuration.arguments import Percentage, check_unique
from kubeling.scheduler.configuration.catalog import (
    BUILT_IN,
    PluginEntry,
    find_plugin,
    read_arguments,
)


class _Choice(Settings, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class _Choices(Settings, frozen=True):
    enabled: tuple[_Choice, ...] = ()
    disabled: tuple[_Choice, ...] = ()

    def __post_init__(self) -> None:
        check_unique((each.name for each in self.enabled), "enabled[{}].name".format)

    def keeps(self, name: str) -> bool:
        return all(each.name not in ("*", name) for each in self.disabled)

    def weights(self) -> dict[str, int]:
        return {each.name: each.weight or 1 for each in self.enabled}


class _Plugins(Settings, frozen=True):
    multi_point: _Choices = _Choices()
    pre_enqueue: _Choices = _Choices()
    queue_sort: _Choices = _Choices()
    pre_filter: _Choices = _Choices()
    filter: _Choices = _Choices()
    post_filter: _Choices = _Choices()
    pre_score: _Choices = _Choices()
    score: _Choices = _Choices()
    reserve: _Choices = _Choices()
    permit: _Choices = _Choices()
    pre_bind: _Choices = _Choices()
    bind: _Choices = _Choices()
    post_bind: _Choices = _Choices()

    def by_point(self) -> dict[str, _Choices]:
        return {each.encode_name: getattr(self, each.name) for each in structs.fields(self)}


class _PluginConfig(Settings, frozen=True):
    name: str
    args: Object = field(default_factory=dict)


class KubeSchedulerProfile(Settings, frozen=True, dict=True):
    scheduler_name: Annotated[str, Meta(min_length=1)] = "default-scheduler"
    percentage_of_nodes_to_score: Percentage = 0
    plugins: _Plugins = _Plugins()
    plugin_config: tuple[_PluginConfig, ...] = ()

    def __post_init__(self) -> None:
        check_unique((each.name for each in self.plugin_config), "pluginConfig[{}].name".format)
        for point in ("queueSort", "bind"):
            if not self.points[point]:
                raise BadSetting(f"plugins.{point}", "needs a plugin")
        self.arguments  # noqa: B018 (a wrong one is refused now, and not at the first pod)

    @cached_property
    def entries(self) -> dict[str, PluginEntry]:
        """The catalog's entry for every plugin that is built in or enabled."""
        entries = dict(BUILT_IN)
        for point, choices in self.plugins.by_point().items():
            for index, choice in enumerate(choices.enabled):
                path = f"plugins.{point}.enabled[{index}].name"
                entry = entries[choice.name] = find_plugin(choice.name, path)
                if point not in ("multiPoint", *entry.points):
                    raise BadSetting(path, f"{choice.name} does not extend {point}")
        return entries

    @cached_property
    def points(self) -> dict[str, dict[str, int]]:
        """The weights of the plugins at each extension point, in the order in which they run."""
        by_point = self.plugins.by_point()
        shared = by_point.pop("multiPoint")
        everywhere = {name: each.weight for name, each in BUILT_IN.items() if shared.keeps(name)}
        everywhere |= shared.weights()
        points = {}
        for point, choices in by_point.items():
            own = choices.weights()
            inherited = {
                name: weight
                for name, weight in everywhere.items()
                if point in self.entries[name].points and choices.keeps(name)
            }
            # A plugin that is named again moves to the front, and a new one goes to the back.
            points[point] = {name: 0 for name in own if name in inherited} | inherited | own
        return points

    @cached_property
    def arguments(self) -> dict[str, Callable[[], Any]]:
        """What makes the `args` of each plugin."""
        arguments = {}
        for index, each in enumerate(self.plugin_config):
            path = f"pluginConfig[{index}]"
            entry = find_plugin(each.name, f"{path}.name")
            arguments[each.name] = read_arguments(each.name, entry, each.args, f"{path}.args")
        for name, entry in self.entries.items():
            if name not in arguments:
                arguments[name] = read_arguments(name, entry, {}, f"pluginConfig[{name}].args")
        return arguments
