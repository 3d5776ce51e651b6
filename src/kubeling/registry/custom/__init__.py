"""Custom resources: the kinds that CustomResourceDefinitions declare."""

from collections.abc import Callable

from kubeling.client.runner import Runner
from kubeling.registry.registry import Registry

KEEPERS: tuple[Callable[[Registry, Runner], object], ...] = ()
