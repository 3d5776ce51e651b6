"""The plugins that users configure: webhooks and policies."""

from kubeling.registry.admission.plugin import Plugin

PLUGINS: tuple[type[Plugin], ...] = ()
