"""A container's environment: links to Services, then `envFrom`, then `env`.

A later source overrides an earlier one, and a value in `env` may refer to any variable before it.
The links, such as `WEB_SERVICE_HOST`, are older than cluster DNS, and cover only the Services that
exist when the container starts. That to the API is always there: it is how a client in a pod finds
the API server.

Upstream: `makeEnvironmentVariables`, in pkg/kubelet/kubelet_pods.go, and pkg/kubelet/envvars.
Differs: lists the Services at each start of a container, instead of watching them.
"""

from collections.abc import Iterator

from kubeling.client.protocol import Client
from kubeling.kubelet.containers.downward import field_value, resource_value
from kubeling.kubelet.containers.expansion import ExpansionBudget, expand
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.missing_sources import MissingSources
from kubeling.kubelet.shared.sources import SOURCE_KINDS, contents
from kubeling.machinery.objects import Object, key_of, name_of, namespace_of, updated
from kubeling.machinery.resources import ENDPOINTS, SERVICES, Resource
from kubeling.runtime.protocol import misconfigured

_API = ("default", "kubernetes")


async def environment_of(
    deps: Dependencies, pod: Object, node: Object, spec: Object, budget: ExpansionBudget
) -> dict[str, str]:
    """Raises RuntimeFailure if a ConfigMap, a Secret or a key is missing and not optional."""
    environment = await _service_links(deps, pod) if deps.runtime.has_files(pod) else {}
    for source in spec.get("envFrom", ()):
        for field, resource in SOURCE_KINDS.items():
            if (reference := source.get(f"{field}Ref")) is None:
                continue
            for key, value in (await _data(deps, resource, pod, spec, reference)).items():
                name = source.get("prefix", "") + key
                budget.spend(len(name) + len(value))
                environment[name] = value
    for variable in spec.get("env", ()):
        if not (source := variable.get("valueFrom")):
            environment[variable["name"]] = expand(variable.get("value", ""), environment, budget)
        elif (found := await _value_from(deps, pod, node, spec, source)) is not None:
            budget.spend(len(found))
            environment[variable["name"]] = found
    return environment


async def _service_links(deps: Dependencies, pod: Object) -> dict[str, str]:
    client, namespace = deps.client_for(pod), namespace_of(pod)
    services = [await deps.sources.recent("", lambda: _api_service(client, deps.proxied))]
    if pod["spec"].get("enableServiceLinks"):
        listed = await deps.sources.recent(namespace, lambda: client.list(SERVICES, namespace))
        services += (each for each in listed if key_of(each) != _API)
    linked = (each for each in services if each["spec"].get("clusterIP", "None") != "None")
    return dict(link for service in linked for link in _links(service))


async def _api_service(client: Client, is_proxied: bool) -> Object:
    """With no proxy, its cluster IP leads nowhere, so the API's own address stands in."""
    if is_proxied:
        return await client.get(SERVICES, _API)
    endpoints = await client.get(ENDPOINTS, _API)
    subset = endpoints["subsets"][0]
    return endpoints | {"spec": {"clusterIP": subset["addresses"][0]["ip"], **subset}}


def _links(service: Object) -> Iterator[tuple[str, str]]:
    """Kubernetes' own variables, and then those that Docker's links used to give."""
    name, ip = _variable_name(name_of(service)), service["spec"]["clusterIP"]
    host = f"[{ip}]" if ":" in ip else ip
    yield f"{name}_SERVICE_HOST", ip
    for index, entry in enumerate(service["spec"].get("ports", ())):
        port, protocol = str(entry["port"]), entry["protocol"].lower()
        url = f"{protocol}://{host}:{port}"
        if index == 0:
            yield from ((f"{name}_SERVICE_PORT", port), (f"{name}_PORT", url))
        if "name" in entry:
            yield f"{name}_SERVICE_PORT_{_variable_name(entry['name'])}", port
        for suffix, value in (("", url), ("_PROTO", protocol), ("_PORT", port), ("_ADDR", ip)):
            yield f"{name}_PORT_{port}_{protocol.upper()}{suffix}", value


def _variable_name(name: str) -> str:
    return name.upper().replace("-", "_")


async def _value_from(
    deps: Dependencies, pod: Object, node: Object, spec: Object, source: Object
) -> str | None:
    """None for an optional key that is missing, which leaves the variable unset."""
    if "fieldRef" in source:
        return field_value(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return resource_value(pod, node, source["resourceFieldRef"], spec["name"])
    for field, resource in SOURCE_KINDS.items():
        if reference := source.get(f"{field}KeyRef"):
            data = await _data(deps, resource, pod, spec, reference)
            # A `subPathExpr` may name the variable, so one that is pretended needs some value.
            return data.get(reference["key"], None if reference.get("optional") else "pretended")
    raise misconfigured(f"Kubeling does not support valueFrom.{next(iter(source))}")


async def _data(
    deps: Dependencies, resource: Resource, pod: Object, spec: Object, reference: Object
) -> dict[str, str]:
    """All that the source holds, or only the key that the reference names."""
    name, key = reference.get("name", ""), reference.get("key")

    def absent(words: str, lacking: str = "") -> None:
        if reference.get("optional"):
            return
        if complaint := MissingSources(deps, pod, [spec]).complaint(words, resource, name, lacking):
            raise misconfigured(complaint)

    if (holder := await deps.sources.get(pod, resource, (namespace_of(pod), name))) is None:
        absent(f'{resource.kind.lower()} "{name}" not found')
        return {}
    data = contents(resource, updated(holder, binaryData=None), None if key is None else [key])
    if key is not None and key not in data:
        absent(f"couldn't find key {key} in {resource.kind} {namespace_of(pod)}/{name}", key)
    return {each: value.decode(errors="replace") for each, value in data.items()}
