"""One HTTP request of a known user, with all that its handler works on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from kubeling.apiserver.simulation_hooks import SimulationHooks
from kubeling.apiserver.traffic import Traffic, labels_for
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object
from kubeling.reconcile.manager import Manager
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpRequest

if TYPE_CHECKING:
    from kubeling.registry.audit.record import Record


class Call(Struct):
    registry: Registry
    traffic: Traffic
    hooks: SimulationHooks
    managers: Sequence[Manager]
    """Those of the components in this process, for /readyz and /metrics."""
    node_settings: Object
    """What a joined node must know of the cluster."""
    http: HttpRequest
    attributes: AuthorizationAttributes
    tail: list[str]
    """The segments of the path after the subresource."""
    audit_id: str
    warnings: list[str] = []
    """They reach the client whether the call succeeds or not."""
    reply_headers: list[tuple[str, str]] = []
    """So do these."""
    audit: "Record | None" = None
    """None unless the audit log wants this request."""
    redact: Callable[[Object], Object] | None = None
    """Gives the part of each listed or watched object that this caller may see."""
    waits_for_idle: bool = False
    """Whether the reply waits up to half a second for the work that the request has set off."""

    def count_termination(self, code: int) -> None:
        """Notes that the server has given the request up, for lack of room or of time."""
        labels = labels_for(self.registry.kinds, self.http, self.attributes)
        self.traffic.terminations[labels, code] += 1

    def number(self, parameter: str) -> int | None:
        """A query parameter as an integer, or None if it is not given. Raises 400 in Go's words."""
        text = self.http.parameter(parameter)
        digits = text.removeprefix("-")
        if text and not (digits.isascii() and digits.isdigit() and len(digits) < 19):
            raise BadRequest(f'strconv.ParseInt: parsing "{text}": invalid syntax')
        return int(text) if text else None
