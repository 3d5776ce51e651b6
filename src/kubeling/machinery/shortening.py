"""Keeps a refusal small, however much of its request it quotes.

Sizes are those of JSON in plain ASCII, where one character can take twelve bytes. No encoding of a
reply needs more.
"""

import json
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_MOST_BYTES_A_CHARACTER = 12


def shortened(text: str, limit: int) -> str:
    """Cuts the middle out of a long text. A message ends with what is wrong, so the end stays."""
    if len(text) * _MOST_BYTES_A_CHARACTER <= limit:
        return text
    if len(text) <= limit and len(json.dumps(text)) <= limit:
        return text
    kept = limit // _MOST_BYTES_A_CHARACTER // 3
    return f"{text[:kept]}...({len(text) - 2 * kept} more characters)...{text[-kept:]}"


def as_many_as_fit(values: Iterable[T], limit: int) -> list[T]:
    """The first values that together take no more than `limit` bytes as JSON."""
    fitting = []
    for value in values:
        if (limit := limit - len(json.dumps(value))) < 0:
            break
        fitting.append(value)
    return fitting
