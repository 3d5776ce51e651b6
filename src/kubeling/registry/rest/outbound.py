"""Finds the servers that objects point at: webhooks, and the Services of extension servers.

A Service is resolved to one of its ready endpoints, not to its cluster IP, so the API server needs
no service proxy on its machine. The certificate must still be for `name.namespace.svc`.

Upstream: ClientManager, in staging/src/k8s.io/apiserver/pkg/util/webhook/client.go, and
ResolveEndpoint, in staging/src/k8s.io/apiserver/pkg/util/proxy/proxy.go.
"""

import base64
import posixpath
import ssl
from functools import lru_cache
from urllib.parse import quote, urlsplit

from kubeling.machinery.objects import Object, dig, labels_of
from kubeling.machinery.resources import ENDPOINT_SLICES, ENDPOINTS, SERVICES
from kubeling.registry.rest.registry import Registry
from kubeling.transport.client import Target, Unreachable
from kubeling.transport.tls import verifying_context


def webhook_target(registry: Registry, client_config: Object) -> Target:
    """Where and how to call the webhook of a WebhookClientConfig. Raises Unreachable."""
    tls = trusting(client_config.get("caBundle"))
    if "url" in client_config:
        url = urlsplit(client_config["url"])
        return Target(url._replace(path=_cleaned(url.path)).geturl(), tls, is_users=True)
    service = client_config["service"]
    origin = service_origin(registry, service)
    name = f"{service['name']}.{service['namespace']}.svc"
    return Target(f"https://{origin}{quote(service.get('path', '/'))}", tls, name)


def _cleaned(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


@lru_cache(maxsize=64)
def trusting(ca_bundle: str | None) -> ssl.SSLContext:
    """A TLS context that trusts a base64 `caBundle`, or without one the machine's authorities."""
    try:
        pem = base64.b64decode(ca_bundle).decode("ascii", "ignore") if ca_bundle else None
        return verifying_context(pem)
    except (ssl.SSLError, ValueError):
        raise Unreachable("unable to load root certificates from caBundle") from None


def service_origin(registry: Registry, reference: Object) -> str:
    """The `host:port` of a ready endpoint of a ServiceReference. Raises Unreachable."""
    namespace, name, number = reference["namespace"], reference["name"], reference.get("port", 443)
    service = registry.table(SERVICES).get((namespace, name))
    if service is None:
        raise Unreachable(f'service "{name}" not found')
    if service["spec"]["type"] == "ExternalName":
        return f"{service['spec']['externalName']}:{number}"
    port = next((p for p in service["spec"].get("ports", ()) if p["port"] == number), None)
    if port is None:
        raise Unreachable(f'no service port {number} found for service "{name}"')
    failure = Unreachable(f'no endpoints available for service "{name}"')
    for endpoint in ready_endpoints(registry, namespace, name, port.get("name", "")):
        try:
            host, target = registry.nodes.reach(*endpoint)
        except Unreachable as error:
            failure = error  # a simulated pod may stand beside one that runs a program
        else:
            return f"[{host}]:{target}" if ":" in host else f"{host}:{target}"
    raise failure


def ready_endpoints(
    registry: Registry, namespace: str, service: str, port_name: str
) -> list[tuple[str, int]]:
    """The addresses and ports behind a Service's port, from its slices or else its Endpoints."""
    found = [
        (endpoint["addresses"][0], port)
        for endpoint, port in slice_endpoints(registry, namespace, service, port_name)
        if dig(endpoint, "conditions", "ready", default=True)
    ]
    endpoints = registry.table(ENDPOINTS).get((namespace, service))
    return found or [
        (address["ip"], port["port"])
        for subset in dig(endpoints, "subsets", default=())
        for port in subset.get("ports", ())
        if port.get("name", "") == port_name
        for address in subset.get("addresses", ())
    ]


def slice_endpoints(
    registry: Registry, namespace: str, service: str, port_name: str
) -> list[tuple[Object, int]]:
    """The endpoints in a Service's slices, ready or not, each with its number for the port."""
    return [
        (endpoint, port["port"])
        for each in registry.table(ENDPOINT_SLICES).named(namespace).values()
        if labels_of(each).get("kubernetes.io/service-name") == service
        for port in each["ports"] or ()
        if port.get("name", "") == port_name and "port" in port
        for endpoint in each["endpoints"] or ()
    ]
