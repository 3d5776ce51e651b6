"""The downward API: facts about itself that a pod can have in a variable or in a file.

With `fieldRef: {fieldPath: metadata.name}`, a program learns its pod's name without a call to the
API, and without the right to make one.

Upstream: `ExtractFieldPathAsString`, in pkg/fieldpath, and pkg/kubelet/kubelet_resources.go.
"""

import json
import re

from kubeling.kubelet.shared.container_specs import container_spec
from kubeling.machinery.objects import Object, dig, text_at
from kubeling.machinery.quantity import parse_quantity

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


def field_value(pod: Object, path: str) -> str:
    """The text for a `fieldRef`. A map is one line for each key, and a list of IPs has commas."""
    if found := _SUBSCRIPT.fullmatch(path):
        return text_at(pod, "metadata", found[1], found[2])
    value = dig(pod, *path.split("."), default="")
    if isinstance(value, dict):
        lines = (f"{key}={json.dumps(value[key], ensure_ascii=False)}" for key in sorted(value))
        return "\n".join(lines)
    return ",".join(entry["ip"] for entry in value) if isinstance(value, list) else value


def resource_value(pod: Object, node: Object, selector: Object, container_name: str) -> str:
    """The text for a `resourceFieldRef`, in units of its divisor.

    A container with no limit is limited by its pod, or else by its node.
    """
    container = container_spec(pod, selector.get("containerName", container_name))
    side, _, resource = selector["resource"].partition(".")
    amount = dig(container, "resources", side, resource)
    if amount is None and side == "limits":
        amount = dig(pod, "spec", "resources", side, resource)
        amount = amount or dig(node, "status", "allocatable", resource)
    divisor = parse_quantity(selector["divisor"]) or parse_quantity("1")
    return str(-(-parse_quantity(amount or "0").nanos // divisor.nanos))  # rounds up
