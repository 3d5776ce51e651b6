"""Whether the cluster stands in for simulated programs, and the record of where it has done so.

A chart counts on its programs: a Job makes a Secret, an operator answers a webhook. A simulated
pod runs no program, so the installation waits for ever, or the next object is refused. With
`--pretend`, the API server and the kubelet go on as if the program had done its part.

The trap is a test that passes for the wrong reason. So nothing is pretended unasked, a refusal
that the switch would lift names it, and whatever was pretended is written down here.

Upstream: none; Kubernetes runs the programs.
"""

from typing import NamedTuple

from msgspec import Struct

PRETENCE = "pretence"
"""Its name among the manager's memories, where a fork finds it."""
SWITCH = "--pretend or Cluster(pretend=True)"

_MOST_LINES, _LONGEST_LINE = 200, 400
_IN_A_FORK = " (in a fork)"
_OVERFLOW = f"and more: only the first {_MOST_LINES} are listed"


class Pretence(Struct):
    is_wanted: bool = False
    is_offered: bool = False
    """Whether the switch could help. It cannot with real containers, or on a node that joined."""
    lines: dict[str, None] = {}
    """What was pretended, each thing once, in the order of the first times."""
    parent: "Pretence | None" = None
    """That of the cluster which owns this fork. Its list is the only one that `run` shows."""

    def record(self, line: str) -> None:
        """A pod's spec may name a Secret by any text, so the line is made short and printable."""
        line = "".join(each if each.isprintable() else "?" for each in line[:_LONGEST_LINE])
        if line not in self.lines:
            self.lines[line if len(self.lines) < _MOST_LINES else _OVERFLOW] = None
            if self.parent:
                self.parent.record(f"{line.removesuffix(_IN_A_FORK)}{_IN_A_FORK}")


class SimulatedServer(NamedTuple):
    """A simulated container to which a Service leads, where a real one would be listening."""

    address: str
    """Its pod's `host:port`."""
    webhook: str = ""
    """What its script says that its webhooks do: `admit`, `deny`, `fail` or nothing."""
    message: str = ""
    """The script's words for a denial or a failure."""

    @property
    def silence(self) -> str:
        """Why a call fails if nothing stands in. Clients match on Go's words, so those lead."""
        refused = f"dial tcp {self.address}: connect: connection refused"
        return f"{refused} (the pod is simulated; to stand in for it, use {SWITCH})"
