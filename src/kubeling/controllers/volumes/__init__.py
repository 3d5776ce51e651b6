"""The controllers that give claims their volumes, and volumes their nodes."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.volumes.attachment import AttachDetachController
from kubeling.controllers.volumes.binder import PersistentVolumeController
from kubeling.controllers.volumes.ephemeral import EphemeralVolumeController
from kubeling.controllers.volumes.expansion import ExpansionController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    AttachDetachController,
    EphemeralVolumeController,
    ExpansionController,
    PersistentVolumeController,
)
