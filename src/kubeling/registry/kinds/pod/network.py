"""A pod's name resolution and its use of the host's network.

Upstream: validatePodDNSConfig and ValidateHostAliases, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.validation.addresses import check_address
from kubeling.registry.validation.checks import Field


def check_network(spec: Field) -> None:
    config = spec["dnsConfig"]
    needs_own = spec["dnsPolicy"].value == "None"
    if needs_own and not config:
        config.missing("must provide `dnsConfig` when `dnsPolicy` is None")
    elif needs_own and not config["nameservers"]:
        config["nameservers"].missing(
            "must provide at least one DNS nameserver when `dnsPolicy` is None"
        )
    elif config:
        _check_resolver(config)
    for container in spec["containers"] if spec["hostNetwork"] else ():
        for port in container["ports"]:
            if port["hostPort"] and port["hostPort"].value != port["containerPort"].value:
                port["hostPort"].invalid("must match `containerPort` when `hostNetwork` is true")


def _check_resolver(config: Field) -> None:
    servers, searches = config["nameservers"], config["searches"]
    if len(servers.value or ()) > 3:
        servers.invalid("must not have more than 3 nameservers")
    for server in servers:
        check_address(server)
    if len(searches.value or ()) > 32:
        searches.invalid("must not have more than 32 search paths")
    if len(" ".join(searches.value or ())) > 2048:
        searches.invalid(
            "must not have more than 2048 characters (including spaces) in the search list"
        )
    for search in searches:
        if search.value != ".":
            search.holding(search.value.removesuffix(".")).must_match(names.search_domain)
    for option in config["options"]:
        if not option["name"]:
            option.missing("must not be empty")


def check_host_aliases(aliases: Field) -> None:
    for alias in aliases:
        check_address(alias["ip"])
        for hostname in alias["hostnames"]:
            hostname.must_match(names.dns_subdomain)
