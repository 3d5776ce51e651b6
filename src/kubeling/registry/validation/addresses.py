"""Checks of fields that hold an IP address or a range. Each returns it parsed, or else None."""

from kubeling.machinery.addresses import Address, Network, parse_address, parse_network
from kubeling.registry.validation.checks import Field


def check_address(field: Field) -> Address | None:
    address = parse_address(field.value or "")
    if address is None:
        field.invalid("must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)")
    return address


def check_network(field: Field) -> Network | None:
    network = parse_network(field.value or "")
    if network is None:
        field.invalid("must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)")
    return network


def check_routable(field: Field) -> Address | None:
    """Refuses addresses such as 127.0.0.1, to which other machines cannot send traffic."""
    if (address := check_address(field)) is None:
        return None
    if address.is_unspecified:
        field.invalid(f"may not be unspecified ({field.value})")
    if address.is_loopback:
        field.invalid("may not be in the loopback range (127.0.0.0/8, ::1/128)")
    if address.is_link_local:
        field.invalid("may not be in the link-local range (169.254.0.0/16, fe80::/10)")
    if str(address).startswith(("224.0.0.", "ff02:")):
        field.invalid("may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
    return address
