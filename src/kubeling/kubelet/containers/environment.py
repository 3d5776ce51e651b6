"""A container's environment: links to Services, then `envFrom`, then `env`."""

from collections.abc import Iterator

from kubeling.kubelet.containers.downward import field_value, resource_value
from kubeling.kubelet.containers.expansion import ExpansionBudget, expand
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.sources import SOURCE_KINDS, contents
from kubeling.machinery.objects import Object, name_of, namespace_of, updated
from kubeling.machinery.resources import ENDPOINTS, SERVICES, Resource
from kubeling.runtime.protocol import misconfigured

_API = ("default", "kubernetes")


async def environment_of(
    kit: Dependencies, pod: Object, node: Object, spec: Object, budget: ExpansionBudget
) -> dict[str, str]:
    environment = await _service_links(kit, pod) if kit.runtime.has_files(pod) else {}
    for source in spec.get("envFrom", ()):
        for field, resource in SOURCE_KINDS.items():
            if (reference := source.get(f"{field}Ref")) is None:
                continue
            for key, value in (await _data(kit, resource, pod, reference)).items():
                name = source.get("prefix", "") + key
                budget.spend(len(name) + len(value))
                environment[name] = value
    for variable in spec.get("env", ()):
        if not (source := variable.get("valueFrom")):
            environment[variable["name"]] = expand(variable.get("value", ""), environment, budget)
        elif (found := await _value_from(kit, pod, node, spec, source)) is not None:
            budget.spend(len(found))
            environment[variable["name"]] = found
    return environment


async def _service_links(kit: Dependencies, pod: Object) -> dict[str, str]:
    namespace, services = (
        namespace_of(pod),
        [await kit.sources.recent("", lambda: _api_service(kit))],
    )
    if pod["spec"].get("enableServiceLinks"):
        listed = await kit.sources.recent(namespace, lambda: kit.client.list(SERVICES, namespace))
        services += (each for each in listed if (namespace_of(each), name_of(each)) != _API)
    linked = (each for each in services if each["spec"].get("clusterIP", "None") != "None")
    return dict(link for service in linked for link in _links(service))


async def _api_service(kit: Dependencies) -> Object:
    """With no proxy, its cluster IP leads nowhere, so the API's own address stands in."""
    if kit.proxied:
        return await kit.client.get(SERVICES, _API)
    endpoints = await kit.client.get(ENDPOINTS, _API)
    subset = endpoints["subsets"][0]
    return endpoints | {"spec": {"clusterIP": subset["addresses"][0]["ip"], **subset}}


def _links(service: Object) -> Iterator[tuple[str, str]]:
    """Kubernetes' own variables, and then those that Docker's links used to give."""
    name, ip = _shouted(name_of(service)), service["spec"]["clusterIP"]
    yield f"{name}_SERVICE_HOST", ip
    for index, entry in enumerate(service["spec"].get("ports", ())):
        port, protocol = str(entry["port"]), entry["protocol"].lower()
        url = f"{protocol}://{f'[{ip}]' if ':' in ip else ip}:{port}"
        if index == 0:
            yield from ((f"{name}_SERVICE_PORT", port), (f"{name}_PORT", url))
        if "name" in entry:
            yield f"{name}_SERVICE_PORT_{_shouted(entry['name'])}", port
        for suffix, value in (("", url), ("_PROTO", protocol), ("_PORT", port), ("_ADDR", ip)):
            yield f"{name}_PORT_{port}_{protocol.upper()}{suffix}", value


def _shouted(name: str) -> str:
    return name.upper().replace("-", "_")


async def _value_from(
    kit: Dependencies, pod: Object, node: Object, spec: Object, source: Object
) -> str | None:
    if "fieldRef" in source:
        return field_value(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return resource_value(pod, node, source["resourceFieldRef"], spec["name"])
    for field, resource in SOURCE_KINDS.items():
        if reference := source.get(f"{field}KeyRef"):
            value = (await _data(kit, resource, pod, reference)).get(reference["key"])
            if value is None and not reference.get("optional"):
                holder = f"{resource.kind} {namespace_of(pod)}/{reference['name']}"
                raise misconfigured(f"couldn't find key {reference['key']} in {holder}")
            return value
    raise misconfigured(f"Kubeling does not support valueFrom.{next(iter(source))}")


async def _data(
    kit: Dependencies, resource: Resource, pod: Object, reference: Object
) -> dict[str, str]:
    name = reference.get("name", "")
    if (holder := await kit.sources.get(resource, (namespace_of(pod), name))) is None:
        if reference.get("optional"):
            return {}
        raise misconfigured(f'{resource.kind.lower()} "{name}" not found')
    keys = [reference["key"]] if "key" in reference else None
    data = contents(resource, updated(holder, binaryData=None), keys)
    return {key: value.decode(errors="replace") for key, value in data.items()}
