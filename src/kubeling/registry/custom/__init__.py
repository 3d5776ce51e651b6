"""Custom resources: the kinds that CustomResourceDefinitions declare."""

from kubeling.registry.custom.keeper import DefinitionKeeper

KEEPERS = (DefinitionKeeper,)
