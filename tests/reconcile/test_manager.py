import asyncio
from random import Random

import pytest

from kubeling.clock import RealClock
from kubeling.machinery.resources import PODS, SECRETS
from kubeling.reconcile.manager import Manager
from tests.support.objects import pod


def test_a_part_that_fails_halfway_through_attaching_leaves_nothing_behind():
    async def attach_and_fail():
        manager, heard = Manager(None, RealClock(), Random(), None, {}), []
        pods, queues = manager.informer(PODS), list(manager.queues)

        def attach():
            manager.queue("half", None)
            manager.informer(SECRETS)
            manager.informer(PODS).on_change(lambda _, new: heard.append(new))
            raise MemoryError

        with pytest.raises(MemoryError):
            manager.attach_late(attach)
        pods.replace([pod("a")], 1)
        assert (manager.queues, list(manager.informers), heard) == (queues, [PODS], [])

    asyncio.run(attach_and_fail())
