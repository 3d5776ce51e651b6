"""The top level of a KubeSchedulerConfiguration.

Upstream: `ValidateKubeSchedulerConfiguration`, in pkg/scheduler/apis/config/validation.
"""

from typing import Annotated

from msgspec import Meta

from kubeling.machinery.settings import BadSetting, Duration, Settings
from kubeling.scheduler.configuration.arguments import Percentage, check_unique
from kubeling.scheduler.configuration.extenders import ExtenderSettings
from kubeling.scheduler.configuration.profiles import KubeSchedulerProfile

_Positive = Annotated[int, Meta(ge=1)]


class _LeaderElection(Settings, frozen=True):
    leader_elect: bool = True
    lease_duration: Duration | None = None
    renew_deadline: Duration | None = None
    retry_period: Duration | None = None
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class _ClientConnection(Settings, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Annotated[int, Meta(ge=0)] = 0


class KubeSchedulerConfiguration(Settings, frozen=True):
    profiles: tuple[KubeSchedulerProfile, ...] = ()
    extenders: tuple[ExtenderSettings, ...] = ()
    pod_initial_backoff_seconds: _Positive = 1
    pod_max_backoff_seconds: _Positive = 10
    # The rest tunes kube-scheduler as a process. It is checked, so that a real file loads.
    percentage_of_nodes_to_score: Percentage = 0
    parallelism: _Positive = 16
    leader_election: _LeaderElection = _LeaderElection()
    client_connection: _ClientConnection = _ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False

    def __post_init__(self) -> None:
        names = (profile.scheduler_name for profile in self.profiles)
        check_unique(names, "profiles[{}].schedulerName".format)
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise BadSetting("podMaxBackoffSeconds", "must be at least podInitialBackoffSeconds")
        if sum(bool(extender.bind_verb) for extender in self.extenders) > 1:
            raise BadSetting("extenders", "only one of them may have a bindVerb")
        managed = (each.name for extender in self.extenders for each in extender.managed_resources)
        check_unique(managed, lambda _: "extenders")

    @property
    def all_profiles(self) -> tuple[KubeSchedulerProfile, ...]:
        """The profiles that are given, or else the default one."""
        return self.profiles or (KubeSchedulerProfile(),)

    @property
    def left_to_extenders(self) -> tuple[str, ...]:
        """The resources for which NodeResourcesFit is not to look for room."""
        managed = (each for extender in self.extenders for each in extender.managed_resources)
        return tuple(each.name for each in managed if each.ignored_by_scheduler)
