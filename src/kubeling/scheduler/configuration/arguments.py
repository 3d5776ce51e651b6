"""The arguments that a profile's `pluginConfig` can give the built-in plugins.

`catalog` finds each class by its name, which is the plugin's followed by `Args`.

Upstream: staging/src/k8s.io/kube-scheduler/config/v1/types_pluginargs.go.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, to_builtins

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.settings import BadSetting, Duration, Settings

Percentage = Annotated[int, Meta(ge=0, le=100)]
_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(ge=1)]
_Policy = Literal["Honor", "Ignore"]

_BUILT_IN_SPREAD = [
    {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"}
    for key, skew in (("kubernetes.io/hostname", 3), ("topology.kubernetes.io/zone", 5))
]


def check_unique(values: Iterable[object], path: Callable[[int], str]) -> None:
    """Raises BadSetting at the first repeated value. `path` names the field at an index."""
    seen = []
    for index, value in enumerate(values):
        if value in seen:
            raise BadSetting(path(index), f"{value!r} is there twice")
        seen.append(value)


def _check_name(path: str, name: str) -> None:
    for complaint in names.qualified_name(name):
        raise BadSetting(path, complaint)


class _Sparse(Settings, frozen=True, omit_defaults=True):
    """Leaves defaults out when encoded, which gives the form that it has in a pod's spec."""


class DefaultPreemptionArgs(Settings, frozen=True):
    min_candidate_nodes_percentage: Percentage = 10
    min_candidate_nodes_absolute: _Count = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise BadSetting("minCandidateNodesAbsolute", "cannot be zero with the percentage")


class DynamicResourcesArgs(Settings, frozen=True):
    filter_timeout: Duration = Duration(10)

    def __post_init__(self) -> None:
        if self.filter_timeout < 0:
            raise BadSetting("filterTimeout", "must be zero or positive")


class InterPodAffinityArgs(Settings, frozen=True):
    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _Requirement(_Sparse, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_name("key", self.key)
        if self.operator in ("Gt", "Lt"):
            if len(self.values) != 1 or not self.values[0].isdecimal():
                raise BadSetting("values", f"must be one integer for {self.operator}")
        elif bool(self.values) != (self.operator in ("In", "NotIn")):
            raise BadSetting("values", f"must {'' if self.values else 'not '}be empty")
        for index, value in enumerate(self.values):
            for complaint in names.label_value(value):
                raise BadSetting(f"values[{index}]", complaint)


class _FieldRequirement(_Sparse, frozen=True):
    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: tuple[str]


class _Term(_Sparse, frozen=True):
    match_expressions: tuple[_Requirement, ...] = ()
    match_fields: tuple[_FieldRequirement, ...] = ()


class _NodeSelector(_Sparse, frozen=True):
    node_selector_terms: tuple[_Term, ...]


class _Preference(_Sparse, frozen=True):
    weight: Percentage
    preference: _Term


class _NodeAffinity(_Sparse, frozen=True):
    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[_Preference, ...] = ()


class NodeAffinityArgs(Settings, frozen=True, dict=True):
    added_affinity: _NodeAffinity = _NodeAffinity()

    @cached_property
    def added(self) -> Object:
        affinity: Object = to_builtins(self.added_affinity)
        return affinity


class _ResourceSpec(Settings, frozen=True):
    name: str
    weight: Percentage = 1


_CPU_AND_MEMORY = (_ResourceSpec("cpu"), _ResourceSpec("memory"))


class _Point(Settings, frozen=True):
    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class _Ratio(Settings, frozen=True):
    shape: Annotated[tuple[_Point, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        for index, (before, point) in enumerate(pairwise(self.shape), 1):
            if before.utilization >= point.utilization:
                raise BadSetting(f"shape[{index}].utilization", "must be above the one before")


class _Strategy(Settings, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[_ResourceSpec, ...] = ()
    requested_to_capacity_ratio: _Ratio | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise BadSetting("requestedToCapacityRatio", "required by this type")


class NodeResourcesFitArgs(Settings, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: _Strategy = _Strategy("LeastAllocated")

    def __post_init__(self) -> None:
        for index, name in enumerate(self.ignored_resources):
            _check_name(f"ignoredResources[{index}]", name)
        for index, group in enumerate(self.ignored_resource_groups):
            if "/" in group:
                raise BadSetting(f"ignoredResourceGroups[{index}]", "cannot contain '/'")
            _check_name(f"ignoredResourceGroups[{index}]", group)

    @property
    def scored(self) -> tuple[_ResourceSpec, ...]:
        return self.scoring_strategy.resources or _CPU_AND_MEMORY


class NodeResourcesBalancedAllocationArgs(Settings, frozen=True):
    resources: tuple[_ResourceSpec, ...] = ()

    def __post_init__(self) -> None:
        check_unique((each.name for each in self.resources), "resources[{}].name".format)
        for index, resource in enumerate(self.resources):
            if resource.weight > 1:
                raise BadSetting(f"resources[{index}].weight", "must be 1")

    @property
    def scored(self) -> tuple[_ResourceSpec, ...]:
        return self.resources or _CPU_AND_MEMORY


class _Constraint(_Sparse, frozen=True):
    """A default spread constraint. Its selector comes from each pod's Services and controller."""

    max_skew: _Positive
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: _Positive = 1
    node_affinity_policy: _Policy = "Honor"
    node_taints_policy: _Policy = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_name("topologyKey", self.topology_key)


class PodTopologySpreadArgs(Settings, frozen=True, dict=True):
    default_constraints: tuple[_Constraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.is_built_in and self.default_constraints:
            raise BadSetting("defaultingType", "must be List when there are defaultConstraints")
        pairs = ((each.topology_key, each.when_unsatisfiable) for each in self.default_constraints)
        check_unique(pairs, "defaultConstraints[{}]".format)

    @property
    def is_built_in(self) -> bool:
        return self.defaulting_type == "System"

    @cached_property
    def defaults(self) -> list[Object]:
        return _BUILT_IN_SPREAD if self.is_built_in else list(to_builtins(self.default_constraints))


class VolumeBindingArgs(Settings, frozen=True):
    bind_timeout_seconds: _Count = 600
