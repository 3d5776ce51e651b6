"""The controllers that keep pods running: ReplicaSets, StatefulSets, DaemonSets and their kin."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.workloads.daemon_set.controller import DaemonSetController
from kubeling.controllers.workloads.replica_set import ReplicaSetController, ReplicationController
from kubeling.controllers.workloads.stateful_set.controller import StatefulSetController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    DaemonSetController,
    ReplicaSetController,
    ReplicationController,
    StatefulSetController,
)
