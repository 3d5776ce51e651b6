"""Refuses a body with very many bad values before the write path has spent seconds on it.

Three megabytes hold a million empty containers. Kubernetes decodes, defaults and admits each of
them before it validates the first, and so does our write path, while all other requests wait.
So such a body is first tried with only a sample of its long lists and maps, as a dry run that no
admission sees: their start, and then items from all along them. If a sample alone is full of
problems, they are the answer. If not, the whole body takes the usual path, where nothing that the
trials found counts.

Cutting can itself cause problems, as when a rule asks for an item that was cut off. Those become
fewer as more is kept, while true ones become more. So a last trial keeps less, for comparison.

Upstream: none; Kubernetes serves each request on a goroutine, so a slow one stops no other.
"""

import re
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.encoding.json_text import MAX_VALUES, count_values
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.objects import same
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.patching import too_many_values
from kubeling.registry.rest.registry import Registry

T = TypeVar("T")
Write = Callable[[Request, Any], Awaitable[T]]

LARGE_VALUES = 8000
"""A body with more is tried first."""

_HEAVY_VALUES = 3000
"""A part with no more than these is never cut. Of a larger one, about as many are kept."""
_KEPT_ITEMS = 500
_FEW_ITEMS = 10
"""A list with no more, such as a definition's versions, is not worth a second trial."""
_WIDEST_STRUCT = 1000
"""A JSON object with more entries is taken for a map. A struct must keep all of its fields."""
_ENOUGH_PROBLEMS = 100
_CAUSED_BY_CUTTING = ("FieldValueNotFound", "FieldValueTooMany")
"""What an item refers to may have been cut off, and a list's length is not the true one."""
_INDEX = re.compile(r"\[(\d+)\]")


async def write_large(registry: Registry, request: Request, body: Any, write: Write[T]) -> T:
    """Calls `write` for the trials, if the body needs any, and then for good."""
    values = count_values(body)
    if values > LARGE_VALUES:
        stored = await registry.load(request) if request.name else None
        start = _Sample(body, stored, _KEPT_ITEMS)
        spread = _Sample(body, stored, _KEPT_ITEMS, is_spread=True)
        for sample in [start] if same(spread.body, start.body) else [start, spread]:
            if count_values(sample.body) <= min(values, MAX_VALUES) // 2:
                await _refuse_if_bad(request, write, sample, _Sample(body, stored, 1))
    if values > MAX_VALUES:
        raise too_many_values()
    return await write(request, body)


class _Sample:
    """A body with at most `most` items of each long list or map."""

    def __init__(self, body: Any, stored: Any, most: int, *, is_spread: bool = False) -> None:
        self._most, self._is_spread = most, is_spread
        self._moved: dict[str, list[int]] = {}
        """By the path of a list whose items have moved up: the index that each had before."""
        if isinstance(body, list) and len(body) <= _WIDEST_STRUCT:  # a JSON Patch
            self.body = [self._cut_operation(each) for each in body]
        else:
            self.body = self._cut(body, stored, "") if isinstance(body, dict) else body

    def in_whole_body(self, problem: FieldError) -> FieldError:
        """The problem, with the indexes by which the sender knows its items."""

        def before_cutting(index: re.Match[str]) -> str:
            kept = self._moved.get(problem.path[: index.start()], ())
            return f"[{kept[int(index[1])]}]" if int(index[1]) < len(kept) else index[0]

        return problem._replace(path=_INDEX.sub(before_cutting, problem.path))

    def _cut_operation(self, operation: Any) -> Any:
        """A JSON Patch keeps every operation, since later ones may mend what earlier ones did."""
        if not (isinstance(operation, dict) and "value" in operation):
            return operation
        steps = str(operation.get("path")).split("/")[1:]
        path = "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in steps)
        return operation | {"value": self._cut(operation["value"], None, path)}

    def _cut(self, value: Any, stored: Any, path: str) -> Any:
        """What an update leaves as it was stays whole, since its problems may be forgiven."""
        if _weight(value) <= _HEAVY_VALUES or same(value, stored):
            return value
        if isinstance(value, list):
            return self._cut_list(value, stored if isinstance(stored, list) else [], path)
        known = stored if isinstance(stored, dict) else {}
        keys = list(value)
        if len(keys) > _WIDEST_STRUCT:
            keys = [keys[index] for index in self._indexes_to_keep(list(value.values()))]
        return {key: self._cut(value[key], known.get(key), f"{path}.{key}") for key in keys}

    def _cut_list(self, items: list[Any], stored: list[Any], path: str) -> list[Any]:
        # Validation compares an item with the stored one of its index, so those must not move.
        kept = self._indexes_to_keep(items, in_place=len(stored))
        self._moved[path.removeprefix(".")] = kept
        return [
            self._cut(items[index], stored[index] if index < len(stored) else None, f"{path}[{n}]")
            for n, index in enumerate(kept)
        ]

    def _indexes_to_keep(self, items: list[Any], in_place: int = 0) -> list[int]:
        """A spread is counted from the end, so that one heavy item at the start hides nothing."""
        from_start = _number_that_fit(islice(items, self._most))
        if not self._is_spread or len(items) <= _FEW_ITEMS or in_place > from_start:
            return list(range(from_start))
        step = len(items) // _number_that_fit(islice(reversed(items), self._most))
        spread = range(len(items) - 1, in_place - 1, -step)
        count = _number_that_fit(items[index] for index in spread[: self._most])
        return [*range(in_place), *reversed(spread[:count])]


async def _refuse_if_bad(
    request: Request, write: Write[T], sample: _Sample, smallest: _Sample
) -> None:
    refusal = await _trial(request, sample.body, write)
    if refusal and len(found := _certain(refusal)) >= _ENOUGH_PROBLEMS:
        from_cutting = _certain(await _trial(request, smallest.body, write))
        if len(found) - len(from_cutting) >= _ENOUGH_PROBLEMS:
            found = [sample.in_whole_body(each) for each in found]
            raise errors.invalid(refusal.resource, refusal.name, found, are_all=False)


async def _trial(request: Request, body: Any, write: Write[T]) -> errors.InvalidFields | None:
    try:
        await write(replace(request, dry_run=True, is_trial=True, warnings=[]), body)
    except errors.ApiError as error:
        return error if isinstance(error, errors.InvalidFields) else None
    return None


def _certain(refusal: errors.InvalidFields | None) -> list[FieldError]:
    """The problems of a trial's refusal that cutting cannot have caused by itself."""
    found = refusal.problems if refusal else []
    return [each for each in found if each.reason not in _CAUSED_BY_CUTTING]


def _number_that_fit(items: Iterable[Any]) -> int:
    """How many of the first items it takes to grow heavy."""
    count = weight = 0
    for item in items:
        count, weight = count + 1, weight + _weight(item)
        if weight > _HEAVY_VALUES:
            break
    return count


def _weight(value: Any) -> int:
    """How many values it holds. Counting stops once that makes it heavy."""
    weight, unopened = 1, [value]
    while unopened:
        if isinstance(part := unopened.pop(), dict | list):
            if (weight := weight + len(part)) > _HEAVY_VALUES:
                break
            unopened += part.values() if isinstance(part, dict) else part
    return weight
