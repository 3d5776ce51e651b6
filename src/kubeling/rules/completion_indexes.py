"""Sets of a Job's completion indexes, written as in `1,3-5,9`.

An Indexed Job lists the indexes that have succeeded in its status, in this form. The Job controller
writes it, and the API server validates it.

Upstream: `orderedIntervals`, in pkg/controller/job/indexed_job_utils.go.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator


class Indexes:
    """A set that is kept as sorted spans, because a Job may have two billion indexes."""

    def __init__(self, spans: Iterable[range] = ()) -> None:
        self.spans: list[range] = []
        for span in sorted(filter(None, spans), key=lambda span: span.start):
            if self.spans and span.start <= (last := self.spans[-1]).stop:
                self.spans[-1] = range(last.start, max(last.stop, span.stop))
            else:
                self.spans.append(span)

    @classmethod
    def parse(cls, text: str) -> "Indexes":
        return cls(parse_indexes(text, 2**31))

    def __str__(self) -> str:
        return ",".join(
            f"{span[0]}-{span[-1]}" if len(span) > 2 else ",".join(map(str, span))
            for span in self.spans
        )

    def __len__(self) -> int:
        return sum(map(len, self.spans))

    def __contains__(self, index: int) -> bool:
        after = bisect_right(self.spans, index, key=lambda span: span.start)
        return after > 0 and index in self.spans[after - 1]

    def __or__(self, other: "Indexes") -> "Indexes":
        return Indexes([*self.spans, *other.spans])

    def adding(self, indexes: Iterable[int]) -> "Indexes":
        return Indexes([*self.spans, *(range(index, index + 1) for index in indexes)])

    def below(self, limit: int) -> "Indexes":
        return Indexes(range(span.start, min(span.stop, limit)) for span in self.spans)

    def count_among(self, others: "Indexes") -> int:
        """How many indexes are in both sets."""
        return len(self) + len(others) - len(self | others)

    def missing_below(self, limit: int) -> Iterator[int]:
        start = 0
        for span in self.below(limit).spans:
            yield from range(start, span.start)
            start = span.stop
        yield from range(start, limit)


def parse_indexes(text: str, completions: int) -> list[range]:
    """Raises ValueError unless the indexes rise, and stay below the count of completions."""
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
