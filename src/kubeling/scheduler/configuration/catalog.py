"""The plugins that a profile can name: built-in ones, and classes given by their import path.

Upstream: `getDefaultPlugins`, in pkg/scheduler/apis/config/v1/default_plugins.go.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_type_hints

import msgspec

from kubeling.machinery.objects import Object, updated
from kubeling.machinery.settings import BadSetting, Settings, decode_settings
from kubeling.scheduler.configuration import arguments

API_VERSION = "kubescheduler.config.k8s.io/v1"


class PluginEntry(NamedTuple):
    points: tuple[str, ...]
    """The extension points that it serves."""
    weight: int = 1
    user_class: type | None = None


_FILTERS = ("preFilter", "filter")
_SCORES = ("preScore", "score")
_RESERVES = ("reserve", "preBind")

BUILT_IN = {
    "SchedulingGates": PluginEntry(("preEnqueue",)),
    "PrioritySort": PluginEntry(("queueSort",)),
    "NodeUnschedulable": PluginEntry(("filter",)),
    "NodeName": PluginEntry(("filter",)),
    "TaintToleration": PluginEntry(("filter", *_SCORES), weight=3),
    "NodeAffinity": PluginEntry(_FILTERS + _SCORES, weight=2),
    "NodePorts": PluginEntry(_FILTERS),
    "NodeResourcesFit": PluginEntry(_FILTERS + _SCORES),
    "VolumeRestrictions": PluginEntry(_FILTERS),
    "NodeVolumeLimits": PluginEntry(_FILTERS),
    "VolumeBinding": PluginEntry(_FILTERS + _SCORES + _RESERVES),
    "VolumeZone": PluginEntry(_FILTERS),
    "PodTopologySpread": PluginEntry(_FILTERS + _SCORES, weight=2),
    "InterPodAffinity": PluginEntry(_FILTERS + _SCORES, weight=2),
    "DynamicResources": PluginEntry(("preEnqueue", *_FILTERS, "postFilter", *_RESERVES)),
    "DefaultPreemption": PluginEntry(("preEnqueue", "postFilter")),
    "NodeResourcesBalancedAllocation": PluginEntry(_SCORES),
    "ImageLocality": PluginEntry(("score",)),
    "DefaultBinder": PluginEntry(("bind",)),
}
"""In the order in which they run."""


def find_plugin(name: str, path: str) -> PluginEntry:
    """Looks a name up, or imports `module:Class`. `path` is the field to blame for a failure."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise BadSetting(path, f"there is no plugin {name!r}; name your own as module:Class")
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        hint = " (is its folder in PYTHONPATH?)" if isinstance(error, ModuleNotFoundError) else ""
        raise BadSetting(path, f"cannot import {name}: {error!r}{hint}") from None
    points = tuple(point for point in ("filter", "score") if hasattr(found, point))
    if not isinstance(found, type) or not points:
        raise BadSetting(path, f"{name} is not a class with a filter or a score method")
    return PluginEntry(points, user_class=found)


def read_arguments(name: str, entry: PluginEntry, given: Object, path: str) -> Callable[[], Any]:
    """Returns what makes the plugin's `args`. For a user's plugin, those are an instance of it."""
    if entry.user_class:
        shape = _parameters(entry.user_class, path)
        values = msgspec.structs.asdict(decode_settings(given, shape, path))
        make = partial(entry.user_class, **values)
        try:
            make()
        except Exception as error:
            raise BadSetting(path, f"{name} refuses them: {error!r}") from None
        return make
    for field, expected in (("apiVersion", API_VERSION), ("kind", f"{name}Args")):
        if given.get(field, expected) != expected:
            raise BadSetting(f"{path}.{field}", f"must be {expected}")
    shape = getattr(arguments, f"{name}Args", Settings)
    args = decode_settings(updated(given, apiVersion=None, kind=None), shape, path)
    return lambda: args


def _parameters(user_class: type, path: str) -> type[msgspec.Struct]:
    """A Struct with the parameters of the class's constructor, to check `args` against."""
    try:
        hints = get_type_hints(user_class.__init__, include_extras=True)  # type: ignore[misc]
    except NameError as error:
        raise BadSetting(path, f"the types of the parameters cannot be read: {error}") from None
    fields: list[tuple[str, Any, Any]] = []
    for name, parameter in inspect.signature(user_class).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            default: Any = msgspec.field(default_factory=partial(getattr, parameter, "default"))
            required = parameter.default is parameter.empty
            fields.append((name, hints.get(name, Any), msgspec.NODEFAULT if required else default))
    return msgspec.defstruct("Arguments", fields, bases=(Settings,), kw_only=True)
