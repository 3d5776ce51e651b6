"""Ingress: routes HTTP requests to Services by host and path, for an ingress controller to apply.

A host is a DNS name, whose first label may be `*`. An Exact or Prefix path must be free of `..`,
`//` and the like, which a proxy might resolve before it matches.

Upstream: pkg/registry/networking/ingress/strategy.go; pkg/apis/networking/validation/validation.go.
"""

from collections.abc import Sequence

from kubeling.machinery import names
from kubeling.machinery.addresses import parse_address
from kubeling.machinery.objects import Object, annotations_of, dig
from kubeling.machinery.resources import INGRESSES
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request, status_view
from kubeling.registry.validation.address_warnings import balancer_warnings
from kubeling.registry.validation.addresses import check_address
from kubeling.registry.validation.checks import Field

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_MOST_HOSTS_SHOWN = 3


def check_typed_reference(reference: Field) -> None:
    reference["apiGroup"].matches_if_given(names.dns_subdomain)
    for name in ("kind", "name"):
        reference[name].required().matches(names.path_segment)


def _prepare(ingress: Object, old: Object | None, request: Request) -> Object:
    annotated = _CLASS_ANNOTATION in annotations_of(ingress)
    if old is None and annotated and "ingressClassName" not in ingress["spec"]:
        request.warnings.append(
            f'annotation "{_CLASS_ANNOTATION}" is deprecated, please use '
            "'spec.ingressClassName' instead"
        )
    return ingress


def _host(text: str) -> Sequence[str]:
    if "*" not in text:
        return names.dns_subdomain(text)
    if text.startswith("*.") and not names.dns_subdomain(f"a{text[1:]}"):
        return []
    return [
        "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, "
        "which must consist of lower case alphanumeric characters, '-' or '.' and end with an "
        "alphanumeric character (e.g. '*.example.com', regex used for validation is "
        r"'\*\.[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')"
    ]


def _not_an_address(text: str) -> Sequence[str]:
    return [] if parse_address(text) is None else ["must be a DNS name, not an IP address"]


def _validate(ingress: Field) -> None:
    spec = ingress["spec"]
    if spec["defaultBackend"]:
        _check_backend(spec["defaultBackend"])
    elif not spec["rules"]:
        spec.holding(None).invalid("either `defaultBackend` or `rules` must be specified")
    for rule in spec["rules"]:
        rule["host"].matches(_not_an_address).matches(_host)
        if rule["http"]:
            for path in rule["http"]["paths"].required():
                _check_path(path)
    for tls in spec["tls"]:
        for host in tls["hosts"]:
            host.must_match(_host)
        tls["secretName"].matches(names.dns_subdomain)
    if (class_name := spec["ingressClassName"]).value is None:
        return
    class_name.must_match(names.dns_subdomain)
    annotated = ingress["metadata"]["annotations"][_CLASS_ANNOTATION].value
    if not ingress.updating and annotated not in (None, class_name.value):
        ingress["annotations"][_CLASS_ANNOTATION].holding(annotated).invalid(
            "must match `ingressClassName` when both are specified"
        )


def _check_path(entry: Field) -> None:
    type_, path = entry["pathType"], entry["path"]
    if type_.value is None:
        type_.missing("pathType must be specified")
        return
    if type_.value in ("Exact", "Prefix"):
        path.must_match(_absolute).matches(_normalized)
    elif type_.value == "ImplementationSpecific":
        path.matches(_absolute)
    else:
        type_.unsupported("Exact", "ImplementationSpecific", "Prefix")
    _check_backend(entry["backend"])


def _absolute(path: str) -> Sequence[str]:
    return [] if path.startswith("/") else ["must be an absolute path"]


def _normalized(path: str) -> Sequence[str]:
    inner = [part for part in ("//", "/./", "/../", "%2f", "%2F") if part in path]
    ends = [end for end in ("/..", "/.") if path.endswith(end)]
    return [f"must not contain '{p}'" for p in inner] + [f"cannot end with '{e}'" for e in ends]


def _check_backend(backend: Field) -> None:
    service, resource, whole = backend["service"], backend["resource"], backend.holding("")
    port = service["port"]
    if service and resource:
        whole.invalid("cannot set both resource and service backends")
    elif resource:
        check_typed_reference(resource)
    elif not service:
        whole.invalid("resource or service backend is required")
    else:
        service["name"].required().matches(names.dns_1035_label)
        if port["name"] and port["number"]:
            whole.invalid("cannot set both port name & port number")
        elif not port.value:
            whole.missing("port name or number is required")
        else:
            port["name"].matches(names.port_name)
            port["number"].between(1, 65535)


def _validate_status(ingress: Field) -> None:
    for point in ingress["status"]["loadBalancer"]["ingress"]:
        if point["ip"]:
            check_address(point["ip"])
        point["hostname"].matches(names.dns_subdomain).matches(_not_an_address)


def _hosts(ingress: Object, _: float) -> str:
    hosts = [rule.get("host") for rule in ingress["spec"].get("rules", ())]
    named = [index for index, host in enumerate(hosts) if host][:_MOST_HOSTS_SHOWN]
    text = ",".join(hosts[index] for index in named) or "*"
    more = len(named) == _MOST_HOSTS_SHOWN and named[-1] + 1 < len(hosts)
    return f"{text} + {len(hosts) - _MOST_HOSTS_SHOWN} more..." if more else text


def _address(ingress: Object, _: float) -> str:
    points = dig(ingress, "status", "loadBalancer", "ingress", default=())
    return ",".join(sorted({point.get("ip") or point.get("hostname") for point in points} - {None}))


INGRESS = Kind(
    INGRESSES,
    short_names=("ing",),
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[status_view(_validate_status, advise=balancer_warnings)],
    columns=[
        NAME,
        Column("Class", value_at("spec.ingressClassName", "<none>")),
        Column("Hosts", _hosts),
        Column("Address", _address),
        Column("Ports", lambda ingress, _: "80, 443" if "tls" in ingress["spec"] else "80"),
        AGE,
    ],
)
