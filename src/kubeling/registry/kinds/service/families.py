"""A Service's cluster IPs and their families, in a cluster whose Services are IPv4 alone.

`ipFamilyPolicy`, `ipFamilies` and `clusterIPs` each may be left out, and then follow from the
others. Only a headless Service without a selector can have IPv6 here, since it needs no address.

Upstream: initIPFamilyFields, in pkg/registry/core/service/storage/alloc.go.
"""

from kubeling.machinery.addresses import family_of, parse_address
from kubeling.machinery.objects import Object, filled
from kubeling.registry.kinds.service import needs
from kubeling.registry.validation.addresses import check_address
from kubeling.registry.validation.checks import Field, Seen

_POLICIES = ("PreferDualStack", "RequireDualStack", "SingleStack")
_NOT_SINGLE = "must be 'RequireDualStack' or 'PreferDualStack' when multiple {} are specified"


def with_families(given: Field) -> Object:
    """Takes the spec, and fills in its policy and families. Problems are left in the field."""
    spec, old = given.value, given.old or {}
    any_family = needs.is_headless(spec) and "selector" not in spec  # it has no address and no pods
    default = old.get("ipFamilyPolicy") or ("RequireDualStack" if any_family else "SingleStack")
    spec = filled(spec, ipFamilyPolicy=default)
    field, single = given.holding(spec), spec["ipFamilyPolicy"] == "SingleStack"
    check_cluster_ips(field)
    if field.found:
        return spec
    families, ips = list(spec.get("ipFamilies", ())), spec.get("clusterIPs", ())
    if single and families == old.get("ipFamilies"):
        del families[1:]
    if not single and len(families) == 1 < len(old.get("ipFamilies", ())):
        field["ipFamilyPolicy"].invalid("must be 'SingleStack' to release the secondary IP family")
    for values, what in ((ips, "cluster IPs"), (families, "IP families")):
        if single and len(values) == 2:
            field["ipFamilyPolicy"].invalid(_NOT_SINGLE.format(what))
    for ip in list(field["clusterIPs"])[len(families) :]:
        if address := parse_address(ip.value):
            families.append(family_of(address))
            if address.version == 6:
                ip.invalid("IPv6 is not configured on this cluster")
    families = families or ["IPv4"]
    if any_family and not single and len(families) == 1:
        families.append("IPv6" if families == ["IPv4"] else "IPv4")
    if not any_family and not field.found:
        if spec["ipFamilyPolicy"] == "RequireDualStack":
            field["ipFamilyPolicy"].invalid(
                "this cluster is not configured for dual-stack services"
            )
        if "IPv6" in families:
            field["ipFamilies"][families.index("IPv6")].invalid("not configured on this cluster")
    return spec | {"ipFamilies": families}


def check_cluster_ips(spec: Field) -> None:
    first, ips, families = spec["clusterIP"], spec["clusterIPs"], spec["ipFamilies"]
    if first and ips.required() and ips.value[0] != first.value:
        ips.invalid("first value must match `clusterIP`")
    elif ips and not first:
        ips.invalid("must be empty when `clusterIP` is not specified")
    seen: Seen = set()
    for family in families:
        family.chosen_from("IPv4", "IPv6").unique_by(family.value, seen)
    spec["ipFamilyPolicy"].chosen_from(*_POLICIES)
    headless = ips[0].value == "None"
    if headless and len(ips.value) > 1:
        ips.invalid("'None' must be the first and only value")
    addresses = [] if headless else [check_address(ip) for ip in ips]
    if len(ips.value or ()) > 2:
        ips.invalid("may only hold up to 2 values")
    if headless or None in addresses:
        return
    versions = [family_of(address) for address in addresses if address]
    if len(versions) > 1 and len(set(versions)) == 1:
        ips.invalid("may specify no more than one IP for each IP family")
    for index, (actual, wanted) in enumerate(zip(versions, families.value or (), strict=False)):
        if wanted in ("IPv4", "IPv6") and actual != wanted:
            ips[index].invalid(f"expected an {wanted} value as indicated by `ipFamilies[{index}]`")


def check_kept(spec: Field) -> None:
    """An address never changes, and nor does its family, while the Service needs one."""
    if not spec.changed or not (needs.cluster_ip(spec.value) and needs.cluster_ip(spec.old)):
        return
    both_headless = needs.is_headless(spec.value) and needs.is_headless(spec.old)
    stays_bound = not needs.is_headless(spec.value) and not needs.is_headless(spec.old)
    for name, fixed in (("clusterIPs", not both_headless), ("ipFamilies", stays_bound)):
        for item in spec[name] if fixed else ():
            if item.old and item.changed:
                item.holding(spec[name].value).invalid("may not change once set")
