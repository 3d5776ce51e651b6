"""Kubeling's controllers and scheduler, working over HTTPS on another API server."""

import contextlib
from random import Random

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import read_configuration
from kubeling.assembly.loops import LoopThread
from kubeling.client.https import HttpsClient
from kubeling.clock import RealClock
from kubeling.reconcile.manager import Manager
from kubeling.transport.client import HttpClient


@contextlib.contextmanager
def manager_on(api, keys):
    """Gives a manager that is yet to be started, and a function that awaits on its loop."""
    http, clock = HttpClient(), RealClock()
    manager = Manager(HttpsClient(http, api.url, api.tls), clock, Random(), keys, {})

    async def stop():
        await manager.stop()
        await http.close()
        clock.close()

    with contextlib.closing(LoopThread()) as thread:
        try:
            yield manager, thread.call
        finally:
            thread.call(stop())


@contextlib.contextmanager
def our_parts_on(api, keys, config=None):
    with manager_on(api, keys) as (manager, call):
        DisabledComponents.without(()).attach(manager, read_configuration(config))
        call(manager.start())
        yield
