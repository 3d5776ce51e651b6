"""The controllers of nodes, and of the pods that lose theirs."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.nodes.lifecycle import NodeLifecycleController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (NodeLifecycleController,)
