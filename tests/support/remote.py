"""Kubeling's controllers and scheduler, working over HTTPS on another API server."""

import contextlib
from random import Random

from kubeling.assembly.components import Parts
from kubeling.assembly.configuration import read_configuration
from kubeling.assembly.loops import LoopThread
from kubeling.client.https import HttpsClient
from kubeling.clock import RealClock
from kubeling.reconcile.manager import Runner
from kubeling.transport.client import HttpClient


@contextlib.contextmanager
def runner_on(api, keys):
    """Gives a runner that is yet to be started, and a function that awaits on its loop."""
    http, clock = HttpClient(), RealClock()
    runner = Runner(HttpsClient(http, api.url, api.tls), clock, Random(), keys, {})

    async def stop():
        await runner.stop()
        await http.close()
        clock.close()

    with contextlib.closing(LoopThread()) as thread:
        try:
            yield runner, thread.call
        finally:
            thread.call(stop())


@contextlib.contextmanager
def our_parts_on(api, keys, config=None):
    with runner_on(api, keys) as (runner, call):
        Parts.without(()).attach(runner, read_configuration(config))
        call(runner.start())
        yield
