"""The plugins, in the order in which they filter."""

from kubeling.scheduler.plugin import Plugin
from kubeling.scheduler.plugins.node_affinity import NodeAffinity
from kubeling.scheduler.plugins.resources import NodeResourcesFit
from kubeling.scheduler.plugins.spreading import Spreading
from kubeling.scheduler.plugins.taints import NodeUnschedulable, TaintToleration
from kubeling.scheduler.plugins.unsupported import Unsupported


def default_plugins() -> list[Plugin]:
    return [
        Unsupported(),
        NodeUnschedulable(),
        TaintToleration(),
        NodeAffinity(),
        NodeResourcesFit(),
        Spreading(),
    ]
