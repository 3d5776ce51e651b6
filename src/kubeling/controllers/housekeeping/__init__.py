"""The controllers of resource claims and of old tokens."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.housekeeping.legacy_tokens import LegacyTokenCleaner
from kubeling.controllers.housekeeping.pod_claims import ResourceClaimController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (LegacyTokenCleaner, ResourceClaimController)
