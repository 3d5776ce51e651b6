"""The controllers that tell which pods stand behind each Service."""

from typing import Any

from kubeling.client.controller import Controller

CONTROLLERS: tuple[type[Controller[Any]], ...] = ()
