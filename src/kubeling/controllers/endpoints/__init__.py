"""The controllers that tell which pods stand behind each Service."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.endpoints.legacy import EndpointsController
from kubeling.controllers.endpoints.mirroring import MirroringController
from kubeling.controllers.endpoints.slices import EndpointSliceController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    EndpointSliceController,
    EndpointsController,
    MirroringController,
)
