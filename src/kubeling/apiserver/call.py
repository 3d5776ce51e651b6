"""One authorized request, with all that its handler works on."""

from collections.abc import Callable

from msgspec import Struct

from kubeling.apiserver.traffic import Traffic
from kubeling.client.node_agent import NodeAgent
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpRequest

AgentFinder = Callable[[str], NodeAgent | None]
"""Takes the name of a node."""


class Call(Struct):
    registry: Registry
    find_agent: AgentFinder
    traffic: Traffic
    http: HttpRequest
    access: AuthorizationAttributes
    tail: list[str]
    """The segments of the path after the subresource."""
    warnings: list[str] = []
    """They reach the client whether the call succeeds or not."""
    cut: Callable[[Object], Object] | None = None
    """Gives the part of each listed or watched object that this caller may see."""
    lingers: bool = False
    """Whether the reply waits a moment for what the request has set off."""

    def number(self, parameter: str) -> int | None:
        text = self.http.parameter(parameter)
        digits = text.removeprefix("-")
        if text and not (digits.isascii() and digits.isdigit() and len(digits) < 19):
            raise BadRequest(f'strconv.ParseInt: parsing "{text}": invalid syntax')
        return int(text) if text else None
