"""Finds the range of Services for a cluster whose configuration names none."""

from msgspec.structs import replace

from kubeling.assembly.configuration import Configuration
from kubeling.machinery.objects import dig
from kubeling.machinery.resources import SERVICE_CIDRS
from kubeling.rules.ranges import Ranges
from kubeling.store import Store


async def with_ranges(configuration: Configuration, store: Store, *, real: bool) -> Configuration:
    """The one that it has had. A new cluster with real containers gives way to other clusters."""
    if configuration.cluster:
        return configuration
    stored = store.cache.table(SERVICE_CIDRS.qualified).get(("", "kubernetes"))
    services = dig(stored, "spec", "cidrs", default=[str(Ranges().services)])[0]
    if real and not stored:
        from kubeling.network.host.bridge import services_beside_other_clusters

        services = str(await services_beside_other_clusters())
    if services == str(Ranges().services):
        return configuration
    from kubeling.network.settings import ClusterConfiguration, Networking

    return replace(configuration, cluster=ClusterConfiguration(Networking(service_subnet=services)))
