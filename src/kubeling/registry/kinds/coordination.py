"""Lease."""

from kubeling.machinery.resources import LEASES
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field


def _validate(lease: Field) -> None:
    lease["spec"]["leaseDurationSeconds"].positive()
    lease["spec"]["leaseTransitions"].at_least(0)


LEASE = Kind(
    LEASES,
    prepare=drop_disabled_fields,
    validate=_validate,
    columns=[NAME, Column("Holder", value_at("spec.holderIdentity")), AGE],
    creates_on_update=True,
    updates_need_version=True,
)
