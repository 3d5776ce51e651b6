"""The controllers that keep pods running: ReplicaSets, StatefulSets, DaemonSets and their kin."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.workloads.replica_set import ReplicaSetController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (ReplicaSetController,)
