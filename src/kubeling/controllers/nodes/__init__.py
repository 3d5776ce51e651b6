"""The controllers of nodes, and of the pods that lose theirs."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.nodes.cache_ttl import TtlController
from kubeling.controllers.nodes.lifecycle import NodeLifecycleController
from kubeling.controllers.nodes.pod_cidrs import NodeIpamController
from kubeling.controllers.nodes.pod_collection import PodGarbageCollector
from kubeling.controllers.nodes.taint_eviction import TaintEvictionController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    NodeIpamController,
    NodeLifecycleController,
    PodGarbageCollector,
    TaintEvictionController,
    TtlController,
)
