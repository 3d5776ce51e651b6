"""What priority and fairness has done, as plain numbers for /metrics."""

from collections import defaultdict


class FlowCounts:
    """Every key begins with the names of the priority level and of the FlowSchema."""

    def __init__(self) -> None:
        self.dispatched: defaultdict[tuple[str, str, bool], int] = defaultdict(int)
        """The key ends with whether the requests only read, as does that of `executing`."""
        self.executing: defaultdict[tuple[str, str, bool], int] = defaultdict(int)
        self.queued: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.rejected: defaultdict[tuple[str, str, str], int] = defaultdict(int)
        """The key ends with the reason."""
        self.nominal_seats: dict[str, int] = {}
        """By level alone."""
