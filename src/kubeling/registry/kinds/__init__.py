"""The built-in kinds, with their groups in the order in which discovery lists them."""

from kubeling.registry.kinds import apps, coordination, core

BUILT_IN = (*core.KINDS, *apps.KINDS, *coordination.KINDS)
