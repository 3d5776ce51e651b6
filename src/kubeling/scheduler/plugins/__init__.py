"""The built-in scheduling plugins, each in a module that is named as profiles name it.

The scheduler itself knows nothing of CPU, taints or volumes. Each such rule is a plugin, which a
profile can switch off or weigh. `scheduler/framework.py` says what a plugin can do, and
`configuration/catalog.py` gives the order in which they run.

Read `node_unschedulable` first, which is the smallest filter. Then `node_resources_fit`, which
filters and scores, `default_preemption`, which reuses the filters, and `volume_binding`, which also
reserves and binds. `custom` wraps a user's class, and `shared` holds base classes.

Three plugins that a profile can name have no module here:

- PrioritySort is the order of `SchedulingQueue.activate`, in `scheduler/queue.py`.
- DefaultBinder is `Binder._bind`, in `scheduler/binding.py`.
- NodeName has nothing to do, since a pod with `spec.nodeName` never enters the queue.

Upstream: `NewInTreeRegistry`, in pkg/scheduler/framework/plugins.
Differs: a plugin is called once for all nodes, and answers with columns.
"""

from kubeling.scheduler.framework import Plugin
from kubeling.scheduler.plugins.default_preemption import DefaultPreemption
from kubeling.scheduler.plugins.dynamic_resources import DynamicResources
from kubeling.scheduler.plugins.image_locality import ImageLocality
from kubeling.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from kubeling.scheduler.plugins.node_affinity import NodeAffinity
from kubeling.scheduler.plugins.node_ports import NodePorts
from kubeling.scheduler.plugins.node_resources_balanced_allocation import (
    NodeResourcesBalancedAllocation,
)
from kubeling.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeling.scheduler.plugins.node_unschedulable import NodeUnschedulable
from kubeling.scheduler.plugins.node_volume_limits import NodeVolumeLimits
from kubeling.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeling.scheduler.plugins.scheduling_gates import SchedulingGates
from kubeling.scheduler.plugins.taint_toleration import TaintToleration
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
