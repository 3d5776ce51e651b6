"""The controllers that give claims their volumes, and volumes their nodes."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.volumes.attachment import AttachDetachController
from kubeling.controllers.volumes.binder import PersistentVolumeController
from kubeling.controllers.volumes.ephemeral import EphemeralVolumeController
from kubeling.controllers.volumes.expansion import ExpansionController
from kubeling.controllers.volumes.local_storage import LocalStorageController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    AttachDetachController,
    EphemeralVolumeController,
    ExpansionController,
    LocalStorageController,
    PersistentVolumeController,
)
