"""The plugins of one profile, made from its settings and ready to run.

Upstream: `frameworkImpl`, in pkg/scheduler/framework/runtime/framework.go.
Differs: only holds the plugins. `cycle.py` and `binding.py` call them.
"""

from msgspec import structs

from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.configuration import KubeSchedulerConfiguration
from kubeling.scheduler.configuration.profiles import KubeSchedulerProfile
from kubeling.scheduler.framework import Handle, Plugin
from kubeling.scheduler.plugins import CLASSES
from kubeling.scheduler.plugins.custom import Custom

EXTENDERS = "Extender"


class _Extenders(Plugin):
    """Stands for the extenders among the plugins that rejected a pod. They may read anything."""

    events_to_register = set(Cause) - {Cause.POD_PLACED, Cause.POD_OTHER}


class Profile:
    def __init__(
        self, settings: KubeSchedulerProfile, config: KubeSchedulerConfiguration, handle: Handle
    ) -> None:
        self.name = settings.scheduler_name
        self.plugins: dict[str, Plugin] = {EXTENDERS: _Extenders(EXTENDERS, None, handle)}
        for name, entry in settings.entries.items():
            make = Custom if entry.user_class else CLASSES.get(name)
            if make:
                self.plugins[name] = make(name, settings.arguments[name](), handle)
        if ignored := config.left_to_extenders:
            fit = self.plugins["NodeResourcesFit"]
            fit.args = structs.replace(fit.args, ignored_resources=ignored)
        self.at = {
            point: [self.plugins[name] for name in names if name in self.plugins]
            for point, names in settings.points.items()
        }
        """The plugins at each extension point, in the order in which they run."""
        self.weights = settings.points["score"]
        custom = {plugin for plugin in self.plugins.values() if isinstance(plugin, Custom)}
        self.is_predictable = not config.extenders and custom.isdisjoint(self.at["filter"])
        """Whether the pods of one template are bound to be rejected alike."""
        self.allows_twins = not config.extenders and not custom
        """An extender or a user's plugin could tell twins apart, even by their names."""
