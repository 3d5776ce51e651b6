"""A container's environment, and the `$(NAME)` references to it."""

import base64
import re
from collections.abc import Mapping

from kubeling.client.protocol import Client
from kubeling.kubelet.downward import field_value, resource_value
from kubeling.model.errors import NotFound
from kubeling.model.objects import EMPTY, Object, namespace_of
from kubeling.model.resources import CONFIG_MAPS, ENDPOINTS, SECRETS, Resource
from kubeling.runtime.protocol import RuntimeFailure

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_SOURCES = {"configMap": CONFIG_MAPS, "secret": SECRETS}


def expand(text: str, environment: Mapping[str, str]) -> str:
    """A reference to an unknown name stays as it is, and `$$` is a dollar sign."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else environment.get(m[1], m[0]), text)


async def environment_of(client: Client, pod: Object, node: Object, spec: Object) -> dict[str, str]:
    environment: dict[str, str] = {}
    for source in spec.get("envFrom", ()):
        for field, resource in _SOURCES.items():
            if reference := source.get(f"{field}Ref"):
                data = await _data(client, resource, pod, reference)
                environment |= {source.get("prefix", "") + key: data[key] for key in data}
    for variable in spec.get("env", ()):
        value: str | None = expand(variable.get("value", ""), environment)
        if source := variable.get("valueFrom"):
            value = await _value_from(client, pod, node, spec, source)
        if value is not None:
            environment[variable["name"]] = value
    return environment


async def api_variables(client: Client) -> dict[str, str]:
    """They name the API's own address, since its Service's is reachable only through a proxy."""
    subset = (await client.get(ENDPOINTS, ("default", "kubernetes")))["subsets"][0]
    host, port = subset["addresses"][0]["ip"], str(subset["ports"][0]["port"])
    ports = dict.fromkeys(("KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS"), port)
    return {"KUBERNETES_SERVICE_HOST": host} | ports


async def _value_from(
    client: Client, pod: Object, node: Object, spec: Object, source: Object
) -> str | None:
    if "fieldRef" in source:
        return field_value(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return resource_value(pod, node, source["resourceFieldRef"], spec["name"])
    for field, resource in _SOURCES.items():
        if reference := source.get(f"{field}KeyRef"):
            value = (await _data(client, resource, pod, reference)).get(reference["key"])
            if value is None and not reference.get("optional"):
                holder = f"{resource.kind} {namespace_of(pod)}/{reference['name']}"
                raise _misconfigured(f"couldn't find key {reference['key']} in {holder}")
            return value
    raise _misconfigured(f"Kubeling does not support valueFrom.{next(iter(source))}")


async def _data(
    client: Client, resource: Resource, pod: Object, reference: Object
) -> dict[str, str]:
    name = reference.get("name", "")
    try:
        data = (await client.get(resource, (namespace_of(pod), name))).get("data", EMPTY)
    except NotFound:
        if reference.get("optional"):
            return {}
        raise _misconfigured(f'{resource.kind.lower()} "{name}" not found') from None
    if resource == SECRETS:
        return {k: base64.b64decode(v or "").decode(errors="replace") for k, v in data.items()}
    return dict(data)


def _misconfigured(message: str) -> RuntimeFailure:
    return RuntimeFailure("CreateContainerConfigError", message)
