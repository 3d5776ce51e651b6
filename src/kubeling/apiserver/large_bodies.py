"""Refuses a body with very many bad values before the write path has spent seconds on it.

Three megabytes hold a million empty containers. Kubernetes decodes, defaults and admits each of
them before it validates the first, and so does our write path, while all other requests wait.
So such a body is first tried with only the start of its long lists and maps, as a dry run that no
admission sees. If that start alone is full of problems, they are the answer. If not, the whole
body takes the usual path, where nothing that the trial found counts.

Cutting can itself cause problems, as when a rule asks for an item that was cut off. Those become
fewer as more is kept, while true ones become more. So a second trial keeps less, for comparison.
"""

from collections.abc import Awaitable, Callable, Iterable
from itertools import chain, islice, repeat
from typing import Any, TypeVar

from msgspec.structs import replace

from kubeling.model import errors
from kubeling.model.encoding.json_text import MAX_VALUES, count_values
from kubeling.model.objects import same
from kubeling.model.problems import Problem
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request

T = TypeVar("T")
_Write = Callable[[Request, Any], Awaitable[T]]

LARGE_VALUES = 8000
"""A body with more is tried first."""

_HEAVY_VALUES = 3000
"""A part with no more than these is never cut. Of a larger one, about as many are kept."""
_KEPT_ITEMS = 500
_WIDEST_STRUCT = 1000
"""A JSON object with more entries is taken for a map. A struct must keep all of its fields."""
_ENOUGH_PROBLEMS = 100
_CAUSED_BY_CUTTING = ("FieldValueNotFound", "FieldValueTooMany")
"""What an item refers to may have been cut off, and a list's length is not the true one."""


async def write_large(registry: Registry, request: Request, body: Any, write: _Write[T]) -> T:
    """Calls `write` for the trials, if the body needs any, and then for good."""
    values = count_values(body)
    if values > LARGE_VALUES:
        stored = await registry.load(request) if request.name else None
        start = _start_of_body(body, stored, _KEPT_ITEMS)
        is_worth_trying = count_values(start) <= min(values, MAX_VALUES) // 2
        if is_worth_trying and (refusal := await _trial(request, start, write)):
            found = _certain(refusal)
            control = await _trial(request, _start_of_body(body, stored, 1), write)
            if len(found) - len(_certain(control)) >= _ENOUGH_PROBLEMS:
                raise errors.invalid(refusal.resource, refusal.name, found, are_all=False)
    if values > MAX_VALUES:
        raise errors.RequestEntityTooLarge(
            f"Request entity too large: limit is {MAX_VALUES} values"
        )
    return await write(request, body)


async def _trial(request: Request, body: Any, write: _Write[T]) -> errors.InvalidFields | None:
    try:
        await write(replace(request, dry_run=True, is_trial=True, warnings=[]), body)
    except errors.ApiError as error:
        return error if isinstance(error, errors.InvalidFields) else None
    return None


def _certain(refusal: errors.InvalidFields | None) -> list[Problem]:
    found = refusal.problems if refusal else []
    return [each for each in found if each.reason not in _CAUSED_BY_CUTTING]


def _start_of_body(body: Any, stored: Any, most: int) -> Any:
    if isinstance(body, list) and len(body) <= _WIDEST_STRUCT:
        # A JSON Patch, whose later operations may mend what the earlier ones did.
        return [_start_of(operation, None, most) for operation in body]
    return _start_of(body, stored, most) if isinstance(body, dict) else body


def _start_of(value: Any, stored: Any, most: int) -> Any:
    """What an update leaves as it was stays whole, since its problems may be forgiven."""
    if _weight(value) <= _HEAVY_VALUES or same(value, stored):
        return value
    if isinstance(value, list):
        before = chain(stored if isinstance(stored, list) else (), repeat(None))
        kept = value[: _number_to_keep(value, most)]
        return [_start_of(item, old, most) for item, old in zip(kept, before, strict=False)]
    known = stored if isinstance(stored, dict) else {}
    count = _number_to_keep(value.values(), most) if len(value) > _WIDEST_STRUCT else None
    return {
        key: _start_of(part, known.get(key), most) for key, part in islice(value.items(), count)
    }


def _number_to_keep(items: Iterable[Any], most: int) -> int:
    count = weight = 0
    for item in islice(items, most):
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
