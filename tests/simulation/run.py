"""Runs the simulation for a range of seeds.

python -m tests.simulation.run 10000           # seeds 0 to 9999, on all cores
python -m tests.simulation.run --replay 1234   # one seed, with every write that it makes
"""

import argparse
import asyncio
import gc
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from kubeling.assembly.loops import run
from kubeling.control.faulty_link import LAGS, FaultChances
from tests.simulation import bounds, invariants
from tests.simulation.convergence import FOLLOWED, complaints
from tests.simulation.user import User
from tests.simulation.world import World
from tests.simulation.writes import Write

ACTIONS, ACTIONS_IN_A_SPELL = 20, 5
PAUSES = (0, 0, 0.005, 0.1, 1, 3, 10, 20)
SECONDS_TO_CONVERGE, SECONDS_AT_REST = 1800, 30
SEEDS_TO_A_REPORT = 100
CHANCES = {
    "refusal": (0, 0.03, 0.2),
    "lost_reply": (0, 0.03, 0.2),
    "crash": (0, 0, 0.005),
    "overtaking": (0, 0.5),
    "lag": (0, 0.05, 0.2, 0.6),
    "expiry": (0, 0.3),
}
INVARIANTS = (
    bounds.RolloutBounds,
    bounds.BudgetBounds,
    invariants.OnePodPerOrdinal,
    invariants.NoNodeOverfilled,
    invariants.OwnersProtect,
    invariants.BystandersStay,
    invariants.JobsCountExactly,
    invariants.CronJobsKeepTheirPolicy,
)


class _Run:
    def __init__(self, world, kinds):
        self._world, self._random, self._user = world, world.random, User(world, kinds)
        self._invariants = [invariant(world) for invariant in INVARIANTS]
        self._last_write = None
        for resource in FOLLOWED:
            world.table(resource).listen(partial(self._on_change, resource))

    async def disturb(self, faults, restores):
        faults = faults or FaultChances(
            **{name: self._random.choice(each) for name, each in CHANCES.items()}
        )
        self._world.note(faults)
        if restores is None:
            restores = self._random.random() < 0.5
        if restores and self._random.random() < 0.5:
            self._world.set_faults(faults)
        await self._user.begin(restores)
        for turn in range(ACTIONS):
            if turn % ACTIONS_IN_A_SPELL == 0 and self._random.random() < 0.7:
                await self._calm()
            self._world.set_faults(faults)
            await self._user.act()
            if self._random.random() < 0.8:
                await self._pause(self._random.choice(PAUSES))
            for _ in range(self._random.randrange(8)):  # the next edit lands in mid-plan
                await asyncio.sleep(0)

    async def converge(self):
        world = self._world
        world.set_faults(FaultChances())
        await world.revive()
        await self._user.mend()
        deadline = world.clock.now() + SECONDS_TO_CONVERGE
        while not world.violations and (any(complaints(world)) or not world.caught_up):
            world.require(world.clock.now() < deadline, f"no convergence: {[*complaints(world)]}")
            await self._user.nudge()
            await self._pause(10)
        await self._pause(SECONDS_AT_REST)
        self._last_write = None
        await self._pause(SECONDS_AT_REST)
        world.require(not self._last_write, f"no rest after convergence: {self._last_write}")

    async def _calm(self):
        """The bounds come into force only once all is well, which a storm seldom allows."""
        self._world.set_faults(FaultChances())
        await self._world.revive()
        await self._user.repair_templates()
        await self._pause(max(LAGS) + 10)

    async def _pause(self, seconds):
        await self._user.provide_volumes()
        await self._world.clock.advance(seconds)
        if self._world.caught_up:
            for invariant in self._invariants:
                invariant.renew()
        await self._world.revive()

    def _on_change(self, resource, change):
        old, new = change.old, None if change.deleted else change.obj
        self._world.note(text := Write(old, new))
        if resource.namespaced:
            self._last_write = text
        for invariant in self._invariants:
            try:
                invariant.on_change(resource, old, new)
            except Exception as error:  # the store would only log it
                self._world.require(False, f"{type(invariant).__name__} raised {error!r}")


async def _simulate(seed, kinds=(), faults=None, restores=None):
    world = await World.create(seed)
    try:
        simulation = _Run(world, kinds)
        await simulation.disturb(faults, restores)
        await simulation.converge()
    finally:
        await world.stop()
    return world


def failure_of(seed, kinds=(), faults=None, restores=None):
    """Empty if the seed passes. The seed also picks whichever of the others is not given."""
    violations = run(_simulate(seed, kinds, faults, restores)).violations
    replay = f"python -m tests.simulation.run --replay {seed}"
    return f"seed {seed}: {violations[0]} (to see how: {replay})" if violations else ""


def transcript_of(seed):
    return [f"{at:8.3f} {who}: {what}" for at, who, what in run(_simulate(seed)).transcript]


def _collect_seldom():
    gc.set_threshold(200_000)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int, nargs="?", default=1000, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        print(*transcript_of(options.replay), sep="\n")
        return 0
    seeds, failed = range(options.first, options.first + options.count), 0
    with ProcessPoolExecutor(options.processes, initializer=_collect_seldom) as pool:
        for done, failure in enumerate(pool.map(failure_of, seeds, chunksize=10), 1):
            if failure:
                print(failure, flush=True)
                failed += 1
            if done % SEEDS_TO_A_REPORT == 0:
                print(f"{failed} failed before seed {options.first + done}", flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} seeds passed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
