"""The plugins of one profile, made ready to run."""

from msgspec import structs

from kubeling.scheduler.changes import Cause
from kubeling.scheduler.configuration import KubeSchedulerConfiguration
from kubeling.scheduler.configuration.profiles import KubeSchedulerProfile
from kubeling.scheduler.plugin import Plugin, World
from kubeling.scheduler.plugins import CLASSES
from kubeling.scheduler.plugins.custom import Custom

EXTENDERS = "Extender"


class _Extenders(Plugin):
    """Stands for them among the plugins that have refused a pod. What they look at is unknown."""

    wakes_on = tuple(cause for cause in Cause if cause not in (Cause.POD_PLACED, Cause.POD_OTHER))


class Profile:
    def __init__(
        self, settings: KubeSchedulerProfile, whole: KubeSchedulerConfiguration, world: World
    ) -> None:
        self.name = settings.scheduler_name
        self.plugins: dict[str, Plugin] = {EXTENDERS: _Extenders(EXTENDERS, None, world)}
        for name, entry in settings.entries.items():
            if make := Custom if entry.user_class else CLASSES.get(name):
                self.plugins[name] = make(name, settings.arguments[name](), world)
        if ignored := whole.left_to_extenders:
            fit = self.plugins["NodeResourcesFit"]
            fit.args = structs.replace(fit.args, ignored_resources=ignored)
        self.at = {
            point: [self.plugins[name] for name in names if name in self.plugins]
            for point, names in settings.points.items()
        }
        self.weights = settings.points["score"]
        self.is_predictable = not whole.extenders and not any(
            isinstance(plugin, Custom) for plugin in self.at["filter"]
        )
        """Whether the pods of one template are bound to be refused alike."""
        self.knows_twins = not whole.extenders and not any(
            isinstance(plugin, Custom) for plugin in self.plugins.values()
        )
