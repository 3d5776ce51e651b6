"""The status that both kinds of the group have."""

from kubeling.registry.rest.kind import CLIENT_METADATA, status_view
from kubeling.registry.validation.checks import Field


def _validate(root: Field) -> None:
    seen = set()
    for condition in root["status"]["conditions"]:
        if (type_ := condition["type"].required()).value in seen:
            type_.duplicate()
        seen.add(type_.value)


STATUS_VIEW = status_view(_validate, protects=CLIENT_METADATA)
