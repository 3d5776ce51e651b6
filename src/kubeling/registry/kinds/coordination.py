"""Lease: a small object that its holder keeps renewing, as a heartbeat or to stay leader.

An update must name the version that it read, so of two candidates only one can take a Lease.

Upstream: pkg/registry/coordination/lease/strategy.go;
pkg/apis/coordination/validation/validation.go.
"""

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
