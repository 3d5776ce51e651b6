"""The facts about itself that a pod can ask for, in a variable or in a file."""

import json
import re

from kubeling.machinery.objects import EMPTY, Object, dig, text_at
from kubeling.machinery.quantity import parse_quantity
from kubeling.rules.pods import all_containers

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


def field_value(pod: Object, path: str) -> str:
    if found := _SUBSCRIPT.fullmatch(path):
        return text_at(pod, "metadata", found[1], found[2])
    value = dig(pod, *path.split("."), default="")
    if isinstance(value, dict):
        return "\n".join(
            f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in sorted(value.items())
        )
    return ",".join(entry["ip"] for entry in value) if isinstance(value, list) else value


def resource_value(pod: Object, node: Object, selector: Object, container_name: str) -> str:
    """A container with no limit is limited by its pod, or else by its node."""
    name = selector.get("containerName", container_name)
    container = next((each for each in all_containers(pod["spec"]) if each["name"] == name), EMPTY)
    side, _, resource = selector["resource"].partition(".")
    amount = dig(container, "resources", side, resource)
    if amount is None and side == "limits":
        amount = dig(pod, "spec", "resources", side, resource)
        amount = amount or dig(node, "status", "allocatable", resource)
    divisor = parse_quantity(selector["divisor"]) or parse_quantity("1")
    return str(-(-parse_quantity(amount or "0").nanos // divisor.nanos))
