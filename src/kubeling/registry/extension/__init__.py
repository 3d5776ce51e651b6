"""Extension servers: the groups that APIServices delegate."""

from collections.abc import Callable

from kubeling.client.runner import Runner
from kubeling.registry.registry import Registry

KEEPERS: tuple[Callable[[Registry, Runner], object], ...] = ()
