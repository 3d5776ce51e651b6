"""The controllers of resource claims and of old Events."""

from typing import Any

from kubeling.client.controller import Controller

CONTROLLERS: tuple[type[Controller[Any]], ...] = ()
