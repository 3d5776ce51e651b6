"""The status that both kinds of the group have."""

from kubeling.registry.rest.kind import CLIENT_METADATA, status_view
from kubeling.registry.validation.checks import Field, Seen


def _validate(root: Field) -> None:
    seen: Seen = set()
    for condition in root["status"]["conditions"]:
        type_ = condition["type"].required()
        type_.unique_by(type_.value, seen)


STATUS_VIEW = status_view(_validate, protects=CLIENT_METADATA)
