"""Sets of completion indexes, written as in `1,3-5,9`."""

import re

from kubeling.registry.checks import Field


def parse_indexes(text: str, completions: int) -> list[range]:
    """Raises ValueError unless they rise, and stay below the count of completions."""
    spans: list[range] = []
    for part in text.split(",") if text else ():
        ends = part.split("-")
        if len(ends) > 2:
            raise ValueError(
                f'the fragment "{part}" violates the requirement that an index interval can have '
                "at most two parts separated by '-'"
            )
        first, *rest = (_index(end, completions) for end in ends)
        if rest and first >= rest[0]:
            raise ValueError(f"non-increasing order, previous: {first}, current: {rest[0]}")
        if spans and spans[-1][-1] >= first:
            raise ValueError(f"non-increasing order, previous: {spans[-1][-1]}, current: {first}")
        spans.append(range(first, max([first, *rest]) + 1))
    return spans


def _index(text: str, completions: int) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError(f'cannot convert string to integer for index: "{text}"')
    if int(text) >= completions:
        raise ValueError(f'too large index: "{text}"')
    return int(text)


def check_indexes(field: Field, name: str, completions: int) -> list[range]:
    try:
        return parse_indexes(field.value or "", completions)
    except ValueError as error:
        field.invalid(f"error parsing {name}: {error}")
        return []
