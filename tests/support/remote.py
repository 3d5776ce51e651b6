"""Kubeling's controllers and scheduler, working over HTTPS on another API server."""

import contextlib
from random import Random

from kubeling.client.https import HttpsClient
from kubeling.client.runner import Runner
from kubeling.clock import RealClock
from kubeling.cluster.configuration import read_configuration
from kubeling.cluster.loops import LoopThread
from kubeling.cluster.parts import Parts
from kubeling.transport.client import HttpClient


@contextlib.contextmanager
def our_parts_on(api, keys, config=None):
    http, clock = HttpClient(), RealClock()
    runner = Runner(HttpsClient(http, api.url, api.tls), clock, Random(), keys, {})
    Parts.without(()).attach(runner, read_configuration(config))

    async def stop():
        await runner.stop()
        await http.close()
        clock.close()

    with contextlib.closing(LoopThread()) as thread:
        try:
            thread.call(runner.start())
            yield
        finally:
            thread.call(stop())
