"""What the verbs show to admission, and how they call it.

Upstream: admission.Attributes, in staging/src/k8s.io/apiserver/pkg/admission/interfaces.go.
"""

from typing import Literal, Protocol

from msgspec import Struct

from kubeling.machinery.objects import Object
from kubeling.registry.rest.kind import Request


class AdmissionAttributes(Struct):
    """What admission sees. The objects have the type of the request's body, such as Scale."""

    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    request: Request
    obj: Object | None
    old: Object | None = None
    options: Object | None = None
    """DeleteOptions. The options of the other operations are all in the request."""


class Admission(Protocol):
    """The two phases of admission, as the verbs call them. Either may raise `ApiError`."""

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        """Runs before validation, and may put a changed copy in `attributes.obj`."""

    async def validate(self, attributes: AdmissionAttributes) -> None:
        """Runs last, on the object as it is to be stored."""
