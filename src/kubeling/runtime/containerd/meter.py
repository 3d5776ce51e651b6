"""Measures CPU and memory. The kernel only counts CPU time, so a rate takes two readings.

Upstream: `criStatsProvider`, in pkg/kubelet/stats/cri_stats_provider.go.
Differs: there is no cAdvisor. The node's own figures come from /proc.
"""

import asyncio
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kubeling.machinery.objects import Key, Object, key_of
from kubeling.rules.usage import Statistics, Usage
from kubeling.runtime.containerd.configs import POD_LABELS
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.host_resources import SignalObservation
from kubeling.runtime.state import PodRef

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.25, 60
_FRESH_SECONDS = 1
_NODE = ""


class Meter:
    """Reads only when asked, so that a node that nobody watches costs nothing."""

    def __init__(self, cri: Cri) -> None:
        self._cri = cri
        self._reading = asyncio.Lock()
        self._read_at = float("-inf")
        self._containers: Sequence[Any] = ()
        self._counts: dict[str, int] = {}
        self._rates: dict[str, int] = {}

    async def measure(self, pods: Sequence[Object], now: float) -> Statistics:
        async with self._reading:
            age = time.monotonic() - self._read_at
            if age > _FRESH_SECONDS:
                await self._read()
                if age > _LONGEST_WINDOW or self._rates.keys() != self._counts.keys():
                    await asyncio.sleep(_SHORTEST_WINDOW)
                    await self._read()
        keys = {PodRef.of(pod).uid: key_of(pod) for pod in pods}
        found: dict[Key, dict[str, Usage]] = {}
        for container in self._containers:
            facts = container.attributes
            if key := keys.get(facts.labels[POD_LABELS[2]]):
                memory = container.memory
                sizes = (memory.working_set_bytes, memory.usage_bytes, memory.rss_bytes)
                usage = self._usage(facts.id, *(each.value for each in sizes))
                found.setdefault(key, {})[facts.metadata.name] = usage
        known = _memory_figures()
        working, used = (known["MemTotal:"] - known[n] for n in ("MemAvailable:", "MemFree:"))
        return Statistics(now, self._usage(_NODE, working, used, known["AnonPages:"]), found)

    def _usage(self, name: str, working: int, used: int, resident: int) -> Usage:
        rate = self._rates.get(name, 0)
        return Usage(rate, working, self._counts[name], max(0, used - working), resident)

    async def _read(self) -> None:
        listed = (await self._cri.call("ListContainerStats")).stats
        running = [container for container in listed if container.cpu.timestamp]
        counts = {each.attributes.id: each.cpu.usage_core_nano_seconds.value for each in running}
        counts[_NODE], now = _machine_cpu_nanoseconds(), time.monotonic()
        self._rates = {
            name: max(0, int((count - self._counts[name]) / (now - self._read_at)))
            for name, count in counts.items()
            if name in self._counts
        }
        self._containers, self._counts, self._read_at = running, counts, now


def _machine_cpu_nanoseconds() -> int:
    totals = Path("/proc/stat").read_text().split(maxsplit=8)[1:8]
    user, nice, system, _idle, _waiting, hard_interrupts, soft_interrupts = map(int, totals)
    ticks = user + nice + system + hard_interrupts + soft_interrupts
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def machine_memory() -> SignalObservation:
    known = _memory_figures()
    return SignalObservation(known["MemAvailable:"], known["MemTotal:"])


def _memory_figures() -> dict[str, int]:
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {words[0]: int(words[1]) * 1024 for words in lines}
