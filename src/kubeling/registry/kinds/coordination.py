"""Lease."""

from kubeling.model.resources import LEASES
from kubeling.registry.checks import Field
from kubeling.registry.columns import AGE, NAME, Column, value_at
from kubeling.registry.kind import Kind
from kubeling.registry.kinds.gates import DisabledFields


def _validate(lease: Field) -> None:
    lease["spec"]["leaseDurationSeconds"].positive()
    lease["spec"]["leaseTransitions"].at_least(0)


LEASE = Kind(
    LEASES,
    prepare=DisabledFields({"coordination.v1.LeaseSpec": ["strategy", "preferredHolder"]}).drop,
    validate=_validate,
    columns=[NAME, Column("Holder", value_at("spec.holderIdentity")), AGE],
    creates_on_update=True,
    updates_need_version=True,
)
