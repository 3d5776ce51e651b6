"""A queue that serves its flows in rotation, and each flow in the order of arrival."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._flows: OrderedDict[Hashable, deque[T]] = OrderedDict()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def length_of(self, flow: Hashable) -> int:
        return len(self._flows.get(flow, ()))

    def push(self, flow: Hashable, item: T) -> None:
        self._flows.setdefault(flow, deque()).append(item)
        self._length += 1

    def pop(self) -> T:
        """Takes from the flow that has gone longest without, which then goes to the back."""
        flow, items = self._flows.popitem(last=False)
        item = items.popleft()
        if items:
            self._flows[flow] = items
        self._length -= 1
        return item

    def discard(self, flow: Hashable, item: T) -> None:
        if item in (items := self._flows.get(flow, deque())):
            items.remove(item)
            self._length -= 1
            if not items:
                del self._flows[flow]
