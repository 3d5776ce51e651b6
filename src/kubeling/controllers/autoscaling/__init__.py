"""The HorizontalPodAutoscaler controller."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.autoscaling.controller import HorizontalPodAutoscalerController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (HorizontalPodAutoscalerController,)
