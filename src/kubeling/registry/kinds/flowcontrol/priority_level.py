"""PriorityLevelConfiguration: a share of the server's concurrency, and how requests wait for it.

Each flow is dealt a hand of `handSize` of the level's queues from the bits of a hash, so the two
numbers together may not need more than 60 bits.

Upstream: pkg/registry/flowcontrol/prioritylevelconfiguration/strategy.go;
pkg/apis/flowcontrol/validation/validation.go.
"""

import math

from kubeling.machinery.objects import Object, dig, filled, updated
from kubeling.machinery.resources import PRIORITY_LEVELS
from kubeling.registry.kinds.flowcontrol import initial
from kubeling.registry.kinds.flowcontrol.status import STATUS_VIEW
from kubeling.registry.rest.columns import AGE, NAME, Cell, Column, value_at
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field

_QUEUING = {"queues": 64, "handSize": 8, "queueLengthLimit": 50}
_MOST_QUEUES = 10_000_000
_HASH_BITS = 60  # from which a flow's hand of queues is dealt


def _validate(level: Field) -> None:
    spec, name = level["spec"], level["metadata"]["name"].value
    type_, limited, exempt = spec["type"], spec["limited"], spec["exempt"]
    if (name == "exempt") != (type_.value == "Exempt"):
        type_.invalid("must be 'Exempt' if and only if `name` is 'exempt'")
    if type_.value == "Exempt":
        limited.absent("must be nil if the type is not Limited")
        _check_shares(exempt)
    elif type_.value == "Limited":
        exempt.absent("must be nil if the type is Limited")
        if limited.required("must not be empty when type is Limited"):
            _check_shares(limited)
            _check_response(limited["limitResponse"])
    else:
        type_.unsupported("Exempt", "Limited")
    if name in initial.MANDATORY:
        fixed = initial.priority_levels()[name]
        if name != "exempt" and spec.value != fixed:
            spec.invalid(f"spec of '{name}' must equal the fixed value")
        elif updated(spec.value, exempt=None) != updated(fixed, exempt=None):
            spec.invalid(
                f"spec of '{name}' except the 'spec.exempt' field must equal the fixed value"
            )


def _check_shares(shares: Field) -> None:
    shares["nominalConcurrencyShares"].at_least(0, "must be a non-negative integer")
    shares["lendablePercent"].between(0, 100)
    shares["borrowingLimitPercent"].at_least(0, "if specified, must be a non-negative integer")


def _check_response(response: Field) -> None:
    queuing = response["queuing"]
    if response["type"].value == "Reject":
        queuing.absent("must be nil if limited.limitResponse.type is not Limited")
    elif response["type"].value != "Queue":
        response["type"].unsupported("Queue", "Reject")
    elif queuing.required("must not be empty if limited.limitResponse.type is Limited"):
        _check_queuing(queuing)


def _check_queuing(queuing: Field) -> None:
    for name in _QUEUING:
        queuing[name].positive("must be positive")
    queues, hand = queuing["queues"].value, queuing["handSize"]
    queuing["queues"].at_most(_MOST_QUEUES, f"must not be greater than {_MOST_QUEUES}")
    if hand.value > max(queues, 0):
        hand.invalid(f"should not be greater than queues ({queues})")
    elif hand.value > 0 and math.log2(queues) * hand.value > _HASH_BITS:
        hand.invalid(
            f"required entropy bits of deckSize {queues} and handSize {hand.value} should not be "
            f"greater than {_HASH_BITS}"
        )


def _default_queuing(queuing: Object) -> Object:
    return {name: queuing[name] or default for name, default in _QUEUING.items()}


def _of_limited(*path: str) -> Cell:
    return lambda level, _: dig(level, "spec", "limited", *path, default="<none>")


PRIORITY_LEVEL = Kind(
    PRIORITY_LEVELS,
    defaults={
        "flowcontrol.v1.ExemptPriorityLevelConfiguration": lambda exempt: filled(
            exempt, nominalConcurrencyShares=0, lendablePercent=0
        ),
        "flowcontrol.v1.LimitedPriorityLevelConfiguration": lambda limited: filled(
            limited, nominalConcurrencyShares=30, lendablePercent=0
        ),
        "flowcontrol.v1.QueuingConfiguration": _default_queuing,
    },
    validate=_validate,
    generation=("spec",),
    subresources=[STATUS_VIEW],
    columns=[
        NAME,
        Column("Type", value_at("spec.type")),
        Column("NominalConcurrencyShares", _of_limited("nominalConcurrencyShares")),
        Column("Queues", _of_limited("limitResponse", "queuing", "queues")),
        Column("HandSize", _of_limited("limitResponse", "queuing", "handSize")),
        Column("QueueLengthLimit", _of_limited("limitResponse", "queuing", "queueLengthLimit")),
        AGE,
    ],
)
