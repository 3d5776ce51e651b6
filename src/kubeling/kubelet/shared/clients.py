"""One kubelet may serve many simulated nodes, and must speak for each under that node's name."""

from kubeling.client.identity import kubelet_identity
from kubeling.client.protocol import Client
from kubeling.reconcile.events import EventSource
from kubeling.reconcile.manager import Manager


def client_of(manager: Manager, node: str) -> Client:
    return manager.client.acting_as(kubelet_identity(node))


def event_source_of(node: str) -> EventSource:
    return EventSource("kubelet", kubelet_identity(node), node)
