"""Waits for objects to reach a state, for `wait_for` and `wait_for_list`.

It never polls, but looks again when an object of that resource has changed. On a virtual clock it
moves time from timer to timer until then, so a wait of ten minutes takes no real time of its own. A
timeout says what was last seen.

Upstream: `kubectl wait`, in staging/src/k8s.io/kubectl/pkg/cmd/wait.
"""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from kubeling.clock import Clock, VirtualClock
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.objects import Object, deep_copy, dig, name_of, text_at, updated
from kubeling.machinery.resources import Resource

Seen = TypeVar("Seen", Object, list[Object])

_MOST_SHOWN = 5
_METADATA_SHOWN = ("name", "generation", "deletionTimestamp", "finalizers")
_HINT = "To wait for a program that runs on real time, pass advance=False, or --no-advance."


def check_for(until: str | Callable[[Object], object] | None) -> Callable[[Object], object]:
    """Turns the `until` of `wait_for` into a function. It gets `{}` if there is no object."""
    if until is None:
        return bool
    if until in ("deleted", "delete"):
        return lambda obj: not obj
    if callable(until):
        return lambda obj: obj and until(obj)
    if not isinstance(until, str):
        raise TypeError(f"cannot wait until {until!r}; give a condition's type or a function")
    type_, _, status = until.removeprefix("condition=").partition("=")  # as `kubectl wait --for`
    return lambda obj: _has_condition(obj, type_, status or "True")


def goal_of(until: object) -> str:
    """The end of the sentence "waited for the object to ...", for the message of a timeout."""
    if callable(until):
        return "pass the check"
    return f"be {until}" if until else "exist"


def _has_condition(obj: Object, type_: str, status: str) -> bool:
    """As for `kubectl wait`, case does not count, and nor does a condition of an earlier spec."""
    named = (each for each in conditions_of(obj) if text_at(each, "type").lower() == type_.lower())
    condition = next(named, None)
    if condition is None or str(condition.get("status")).lower() != status.lower():
        return False
    observed = condition.get("observedGeneration", dig(obj, "status", "observedGeneration"))
    return not isinstance(observed, int) or observed >= obj["metadata"].get("generation", 0)


@dataclass
class Wait(Generic[Seen]):
    """One wait: `look` reads an object or a list, and `check` says whether it will do.

    Whoever runs it sets `changed` at least whenever one of the objects in question has changed.
    """

    goal: str
    look: Callable[[], Awaitable[Seen]]
    check: Callable[[Seen], object]
    resource: Resource
    namespace: str = ""
    name: str = ""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    _check_error: str = ""

    async def run(self, timeout: float, clock: Clock | None = None) -> Seen:
        """Returns what passed the check, or raises TimeoutError. It moves a virtual clock on."""
        if isinstance(clock, VirtualClock):
            return await self._in_virtual_time(clock, self.changed, timeout)
        return await self._in_real_time(self.changed, timeout)

    async def _in_virtual_time(
        self, clock: VirtualClock, changed: asyncio.Event, span: float
    ) -> Seen:
        end = clock.now() + span
        await clock.settle()
        while True:
            changed.clear()
            if await self._accepts(seen := await self.look()):
                return deep_copy(seen)
            await clock.advance(end - clock.now(), until=changed.is_set)
            if not changed.is_set():
                raise self._timed_out(f"{span:g} s of virtual time", seen, _HINT)

    async def _in_real_time(self, changed: asyncio.Event, span: float) -> Seen:
        loop = asyncio.get_running_loop()
        end = loop.time() + span
        while True:
            changed.clear()
            is_last_look = loop.time() >= end
            if await self._accepts(seen := await self.look()):
                return deep_copy(seen)
            if is_last_look:
                raise self._timed_out(f"{span:g} s", seen)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(end - loop.time()):
                    await changed.wait()

    async def _accepts(self, seen: Seen) -> bool:
        """The check runs off the loop, so that it may call the cluster itself."""
        self._check_error = ""
        try:
            answer = await asyncio.to_thread(self.check, deep_copy(seen))
        except (LookupError, AssertionError) as error:
            self._check_error = f"The check raised {type(error).__name__}: {error}"
            return False
        if inspect.iscoroutine(answer):  # it would count as true
            answer.close()
            raise TypeError("the check must not be async; it runs on a thread, and may block")
        return bool(answer)

    def _timed_out(self, span: str, seen: Seen, hint: str = "") -> TimeoutError:
        lines = (f"waited {span} for {self.goal}.", _last_seen(seen), self._check_error, hint)
        return TimeoutError("\n".join(filter(None, lines)))


def _last_seen(seen: Object | list[Object]) -> str:
    from kubeling.machinery.encoding.yaml_text import write_yaml

    if not seen:
        return "There was no such object."
    if isinstance(seen, dict):
        return f"Last seen:\n{write_yaml(_gist(seen)).rstrip()}"
    shown = write_yaml([_gist(obj) for obj in seen[:_MOST_SHOWN]]).rstrip()
    others = ", ".join(map(name_of, seen[_MOST_SHOWN : 10 * _MOST_SHOWN]))
    return f"Last seen, {len(seen)} in all:\n{shown}" + (f"\nand {others}" if others else "")


def _gist(obj: Object) -> Object:
    """The status if there is one, or else the content. A Secret's values stay out of test logs."""
    meta = {name: value for name, value in obj["metadata"].items() if name in _METADATA_SHOWN}
    content: Any = updated(obj, apiVersion=None, kind=None, metadata=None)
    if obj.get("status"):
        content = {"status": obj["status"]}
    elif obj["kind"] == "Secret":
        content["data"] = dict.fromkeys(obj.get("data", ()), "(hidden)")
    return {"metadata": meta, **content}
