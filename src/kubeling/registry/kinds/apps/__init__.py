"""The kinds of the apps group."""

from kubeling.registry.kinds.apps.deployment import DEPLOYMENT
from kubeling.registry.kinds.apps.replica_set import REPLICA_SET

KINDS = (DEPLOYMENT, REPLICA_SET)
