import asyncio
from random import Random

import pytest

from kubeling.clock import RealClock
from kubeling.machinery.resources import PODS, SECRETS
from kubeling.reconcile.manager import Runner
from tests.support.objects import pod


def test_a_part_that_fails_halfway_through_attaching_leaves_nothing_behind():
    async def attach_and_fail():
        runner, heard = Runner(None, RealClock(), Random(), None, {}), []
        pods, queues = runner.informer(PODS), list(runner.queues)

        def attach():
            runner.queue("half", None)
            runner.informer(SECRETS)
            runner.informer(PODS).on_change(lambda _, new: heard.append(new))
            raise MemoryError

        with pytest.raises(MemoryError):
            runner.attach_late(attach)
        pods.replace([pod("a")], 1)
        assert (runner.queues, list(runner.informers), heard) == (queues, [PODS], [])

    asyncio.run(attach_and_fail())
