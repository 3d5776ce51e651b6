"""The kinds of the apps group."""

from kubeling.registry.kinds.apps.controller_revision import CONTROLLER_REVISION
from kubeling.registry.kinds.apps.daemon_set import DAEMON_SET
from kubeling.registry.kinds.apps.deployment import DEPLOYMENT
from kubeling.registry.kinds.apps.replica_set import REPLICA_SET
from kubeling.registry.kinds.apps.stateful_set import STATEFUL_SET

KINDS = (CONTROLLER_REVISION, DAEMON_SET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET)
