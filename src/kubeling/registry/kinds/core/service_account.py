"""ServiceAccount."""

from kubeling.model.resources import SERVICE_ACCOUNTS
from kubeling.registry.columns import AGE, NAME, Column, count_of
from kubeling.registry.kind import Deletion, Kind

SERVICE_ACCOUNT = Kind(
    SERVICE_ACCOUNTS,
    short_names=("sa",),
    columns=[NAME, Column("Secrets", count_of("secrets")), AGE],
    deletion=Deletion(returns_object=True),
)
