"""The plugins that care who asks, or as whom a pod will run."""

from kubeling.registry.admission.identity.service_account import ServiceAccount
from kubeling.registry.admission.plugin import Plugin

PLUGINS: tuple[type[Plugin], ...] = (ServiceAccount,)
