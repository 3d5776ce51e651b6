"""The plugins that care who asks, or as whom a pod will run."""

from kubeling.registry.admission.plugin import Plugin

PLUGINS: tuple[type[Plugin], ...] = ()
