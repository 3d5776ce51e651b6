"""The work that an API server does for itself. It goes on when the controllers are disabled."""

from kubeling.client.runner import Runner
from kubeling.registry import custom, extension
from kubeling.registry.bootstrap import NamespaceKeeper
from kubeling.registry.kinds import service
from kubeling.registry.kinds.events.expiry import EventExpiry
from kubeling.registry.kinds.flowcontrol.keeper import FlowSchemaKeeper
from kubeling.registry.registry import Registry


def attach_keepers(registry: Registry, runner: Runner) -> None:
    others = (EventExpiry, FlowSchemaKeeper, NamespaceKeeper)
    for attach in (*custom.KEEPERS, *extension.KEEPERS, *service.KEEPERS, *others):
        attach(registry, runner)
