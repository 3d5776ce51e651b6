import asyncio

from kubeling.clock import VirtualClock
from kubeling.machinery.errors import Forbidden
from kubeling.reconcile.queue import WorkQueue


def run_queue(work, seconds=0):
    async def main():
        clock = VirtualClock(0)
        queue = WorkQueue("test", lambda key: work(queue, clock.now()), clock, {}, workers=4)
        queue.add("key")
        queue.start()
        await clock.advance(seconds)

    asyncio.run(main())


def test_a_key_added_during_its_work_is_worked_on_once_more_afterwards():
    log = []

    async def work(queue, _):
        log.append("begin")
        if len(log) == 1:
            queue.add("key")
            queue.add("key")
        await asyncio.sleep(0)
        log.append("end")

    run_queue(work)
    assert log == ["begin", "end", "begin", "end"]


def test_failures_back_off_until_one_succeeds():
    times = []

    async def work(_, now):
        times.append(round(now * 1000))
        if len(times) < 5:
            raise Forbidden("not yet")

    run_queue(work, seconds=60)
    assert times == [0, 5, 15, 35, 75]


def test_work_is_repeated_at_the_time_that_it_asks_for():
    times = []

    async def work(_, now):
        times.append(now)
        return now + 25

    run_queue(work, seconds=60)
    assert times == [0, 25, 50]


def test_a_burst_of_changes_is_worked_on_once_when_it_is_over():
    log = []

    async def work(queue, _):
        log.append("work")
        for _ in range(3 if len(log) == 1 else 0):
            queue.add_after_burst("other", longest_wait=1)
            await asyncio.sleep(0)
            log.append("change")

    run_queue(work)
    assert log == ["work", "change", "change", "change", "work"]
