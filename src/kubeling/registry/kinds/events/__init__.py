"""The kinds of events.k8s.io."""

from kubeling.registry.kinds.events.event import EVENT

KINDS = (EVENT,)
