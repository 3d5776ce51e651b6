"""What the API server asks of a kubelet directly, because no object holds it.

`kubectl logs`, `exec` and `port-forward` go to the API server, which passes them on to the pod's
node. A kubelet in the same process implements this protocol itself. For one elsewhere,
`https_agent` does.

Upstream: `ConnectionInfoGetter`, in pkg/kubelet/client, and the routes of pkg/kubelet/server.
"""

from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import NamedTuple, Protocol, Self

from msgspec import Struct

from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object
from kubeling.rules.usage import Statistics
from kubeling.transport.client import Target
from kubeling.transport.messages import HttpRequest, HttpResponse

KUBELET_PORT = 10250


class LogOptions(Struct, frozen=True):
    container: str
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    since: float | None = None
    tail_lines: int | None = None
    limit_bytes: int | None = None
    any_certificate: bool = False
    """For reading the logs of a node whose certificate has lapsed."""


class Pipes(NamedTuple):
    """Which of a process's standard streams a client is joined to."""

    stdin: bool
    stdout: bool
    stderr: bool
    tty: bool

    @classmethod
    def asked(cls, stdin: bool, stdout: bool, stderr: bool, tty: bool) -> Self:
        """Checks a client's choice. With a terminal, stderr is part of stdout."""
        pipes = cls(stdin, stdout, stderr and not tty, tty)
        if not (pipes.stdin or pipes.stdout or pipes.stderr):
            raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
        return pipes


def parse_ports(lists: Iterable[str]) -> list[int]:
    """Reads the values of a query parameter, each of which may list several ports."""
    texts = [text for each in lists if each for text in each.split(",")]
    for text in texts:
        if not (text.isascii() and text.isdigit() and len(text) <= 5 and 0 < int(text) < 65536):
            raise BadRequest(f'unable to parse "{text}" as a port')
    return list(map(int, texts))


class NodeAgent(Protocol):
    """Refusals, and a node that cannot be asked, raise `ApiError`.

    A stream's `Target` takes one request to upgrade, to SPDY or to a WebSocket of up to version 4.
    """

    async def logs(self, pod: Object, options: LogOptions) -> AsyncGenerator[bytes, None]:
        """Raises before the first byte if there is no such log."""

    async def statistics(self) -> Statistics: ...

    async def execute(
        self, pod: Object, container: str, command: Sequence[str], pipes: Pipes
    ) -> Target: ...

    async def attach(self, pod: Object, container: str, pipes: Pipes) -> Target: ...

    async def forward(self, pod: Object, ports: Sequence[int]) -> Target:
        """Where to forward ports to. Only a plain WebSocket needs to name them beforehand."""

    async def serve(self, http: HttpRequest) -> HttpResponse:
        """Answers any request to the kubelet's API. It is already authorized."""
