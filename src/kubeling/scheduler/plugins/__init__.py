"""The built-in plugins, by the names that a profile has for them.

Three have no class. The backlog is PrioritySort, and the binder is DefaultBinder. NodeName has
nothing to do, since a pod that names its node is never pending.
"""

from kubeling.scheduler.plugin import Plugin
from kubeling.scheduler.plugins.default_preemption import DefaultPreemption
from kubeling.scheduler.plugins.dynamic_resources import DynamicResources
from kubeling.scheduler.plugins.image_locality import ImageLocality
from kubeling.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from kubeling.scheduler.plugins.node_affinity import NodeAffinity
from kubeling.scheduler.plugins.node_ports import NodePorts
from kubeling.scheduler.plugins.node_resources import (
    NodeResourcesBalancedAllocation,
    NodeResourcesFit,
)
from kubeling.scheduler.plugins.node_volume_limits import NodeVolumeLimits
from kubeling.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeling.scheduler.plugins.scheduling_gates import SchedulingGates
from kubeling.scheduler.plugins.taint_toleration import NodeUnschedulable, TaintToleration
from kubeling.scheduler.plugins.volume_binding import VolumeBinding
from kubeling.scheduler.plugins.volume_restrictions import VolumeRestrictions
from kubeling.scheduler.plugins.volume_zone import VolumeZone

CLASSES: dict[str, type[Plugin]] = {
    each.__name__: each
    for each in (
        DefaultPreemption,
        DynamicResources,
        ImageLocality,
        InterPodAffinity,
        NodeAffinity,
        NodePorts,
        NodeResourcesBalancedAllocation,
        NodeResourcesFit,
        NodeUnschedulable,
        NodeVolumeLimits,
        PodTopologySpread,
        SchedulingGates,
        TaintToleration,
        VolumeBinding,
        VolumeRestrictions,
        VolumeZone,
    )
}
