"""Service: one stable name and address for a changing set of pods.

Its types build on each other: a NodePort has a cluster IP too, and a LoadBalancer has both. An
ExternalName is only a DNS alias, and a headless Service (`clusterIP: None`) has no address.

Upstream: pkg/registry/core/service/strategy.go; pkg/registry/core/service/storage/storage.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, dig, filled, updated, with_status
from kubeling.machinery.resources import SERVICES
from kubeling.machinery.selectors import Selector
from kubeling.registry.kinds.service import needs, updating, validation
from kubeling.registry.kinds.service.allocation import allocating
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import (
    PROXY_VERBS,
    Deletion,
    Request,
    StreamSubresource,
    status_view,
    text_fields,
)
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.address_warnings import (
    address_warnings,
    balancer_warnings,
    network_warnings,
)
from kubeling.registry.validation.checks import Field


def _default_spec(given: Object) -> Object:
    spec = filled(given, type="ClusterIP", sessionAffinity="None")
    if spec["sessionAffinity"] == "None":
        spec = updated(spec, sessionAffinityConfig=None)
    elif spec["sessionAffinity"] == "ClientIP":
        seconds = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds", default=10800)
        spec = spec | {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": seconds}}}
    spec = filled(
        spec,
        externalTrafficPolicy="Cluster" if needs.external_policy(spec) else None,
        internalTrafficPolicy="Cluster" if needs.cluster_ip(spec) else None,
        allocateLoadBalancerNodePorts=True if needs.is_balancer(spec) else None,
    )
    return given if spec == given else spec


def _default_port(port: Object) -> Object:
    return port if port["targetPort"] else port | {"targetPort": port["port"]}


def _prepare(service: Object, old: Object | None, request: Request) -> Object:
    spec = updating.with_allocations_of(old["spec"], service["spec"]) if old else service["spec"]
    spec = updating.with_address_list(spec, old["spec"] if old else None)
    if old:
        spec = updating.without_what_its_type_lacks(spec, old["spec"])
        if not needs.is_balancer(spec):
            service = with_status(service, loadBalancer=EMPTY)
    if not needs.cluster_ip(spec):
        spec = updated(spec, internalTrafficPolicy=None)
    service = service | {"spec": spec}
    if validation.TOPOLOGY_HINTS in service["metadata"].get("annotations", EMPTY):
        hints, mode = validation.TOPOLOGY_HINTS, validation.TOPOLOGY_MODE
        request.warnings.append(f"annotation {hints} is deprecated, please use {mode} instead")
    request.warnings += _warnings(spec) + _address_warnings(Field(service)["spec"])
    return service


def _address_warnings(spec: Field) -> list[str]:
    addresses = (*spec["clusterIPs"], *spec["externalIPs"], spec["loadBalancerIP"])
    found = [warning for each in addresses for warning in address_warnings(each)]
    return found + [w for each in spec["loadBalancerSourceRanges"] for w in network_warnings(each)]


def _warnings(spec: Object) -> list[str]:
    ignored = ["loadBalancerIP", "externalIPs"] if needs.is_headless(spec) else []
    found = [f"spec.{name} is ignored for headless services" for name in ignored if name in spec]
    if needs.is_headless(spec) and spec["sessionAffinity"] != "None":
        found.append("spec.SessionAffinity is ignored for headless services")
    if not needs.cluster_ip(spec) and "externalIPs" in spec:
        found.append('spec.externalIPs is ignored when spec.type is "ExternalName"')
    if needs.cluster_ip(spec) and "externalName" in spec:
        found.append('spec.externalName is ignored when spec.type is not "ExternalName"')
    return found


def _external(service: Object, _: float) -> str:
    spec = service["spec"]
    if not needs.cluster_ip(spec):
        return str(spec["externalName"])
    ingresses = service["status"]["loadBalancer"].get("ingress", ())
    given = sorted({each.get("ip") or each.get("hostname", "") for each in ingresses} - {""})
    nothing = "<pending>" if needs.is_balancer(spec) else "<none>"
    return ",".join([*given, *spec.get("externalIPs", ())]) or nothing


def _ports(service: Object, _: float) -> str:
    def shown(port: Object) -> str:
        numbers = ":".join(str(port[name]) for name in ("port", "nodePort") if name in port)
        return f"{numbers}/{port['protocol']}"

    return ",".join(map(shown, service["spec"].get("ports", ()))) or "<none>"


def _selector(service: Object, _: float) -> str:
    return str(Selector(tuple(service["spec"].get("selector", EMPTY).items()))) or "<none>"


SERVICE = ClaimingKind(
    SERVICES,
    short_names=("svc",),
    categories=("all",),
    name_rule=names.dns_1035_label,
    defaults={
        "core.v1.ServiceSpec": _default_spec,
        "core.v1.ServicePort": _default_port,
        "core.v1.LoadBalancerIngress": lambda i: filled(i, ipMode="VIP" if "ip" in i else None),
    },
    prepare=_prepare,
    validate=validation.validate_service,
    claims=allocating,
    subresources=[
        StreamSubresource("proxy", "ServiceProxyOptions", PROXY_VERBS),
        status_view(validation.validate_status, advise=balancer_warnings),
    ],
    selectable=text_fields("spec.clusterIP", "spec.type"),
    columns=[
        NAME,
        Column("Type", value_at("spec.type")),
        Column("Cluster-IP", value_at("spec.clusterIP", "<none>")),
        Column("External-IP", _external),
        Column("Port(s)", _ports),
        AGE,
        Column("Selector", _selector, wide=True),
    ],
    deletion=Deletion(returns_object=True),
    creates_on_update=True,
)
