"""The volumes that hold files made from API objects: a ConfigMap, a Secret, the pod, a token.

The kubelet writes these files on the node, so no path may lead out of the volume.

Upstream: validateProjectedVolumeSource and validateLocalNonReservedPath, in
pkg/apis/core/validation/validation.go.
"""

from collections.abc import Sequence

from kubeling.machinery import names
from kubeling.registry.kinds.pod.field_references import (
    FIELDS_FOR_FILES,
    check_field_reference,
    check_resource_reference,
)
from kubeling.registry.validation.checks import Check, Field, check_token_lifetime, passes_once


def _file_path(path: str) -> Sequence[str]:
    """The kubelet keeps names that start with two dots for itself."""
    reserved = path.startswith("..") and not path.startswith("../")
    complaints = names.descending_path(path)
    return [*complaints, "must not start with '..'"] if reserved else complaints


def _check_mode(mode: Field) -> None:
    mode.between(0, 0o777, "must be a number between 0 and 0777 (octal), both inclusive")


def _keys_of(reference: str) -> Check:
    def check(source: Field) -> None:
        source[reference].required()
        _check_mode(source["defaultMode"])
        for item in source["items"]:
            item["key"].required()
            item["path"].required().matches(_file_path)
            _check_mode(item["mode"])

    return check


def _check_downward(source: Field) -> None:
    _check_mode(source["defaultMode"])
    for item in map(source.holding, source["items"].value or ()):  # reported without its index
        item["path"].required().matches(_file_path)
        if item["fieldRef"]:
            check_field_reference(item["fieldRef"], FIELDS_FOR_FILES)
            if item["resourceFieldRef"]:
                both = "fieldRef and resourceFieldRef can not be specified simultaneously"
                item.holding("resource").invalid(both)
        elif item["resourceFieldRef"]:
            check_resource_reference(item["resourceFieldRef"], needs_container=True)
        else:
            item.missing("one of fieldRef and resourceFieldRef is required")
        _check_mode(item["mode"])


def _check_token(token: Field, projected: Field) -> None:
    check_token_lifetime(token["expirationSeconds"])
    projected["path"].holding(token["path"].value).required().matches(_file_path)


_PROJECTIONS: dict[str, Check] = {
    "secret": _keys_of("name"),
    "configMap": _keys_of("name"),
    "downwardAPI": _check_downward,
}


@passes_once
def _check_projected(projected: Field) -> None:
    _check_mode(projected["defaultMode"])
    paths: set[str] = set()
    for source in projected["sources"]:
        for name in source.value:
            if name == "serviceAccountToken":
                _check_token(source[name], projected)
            if name not in _PROJECTIONS:
                continue
            _PROJECTIONS[name](source[name])
            for path in filter(None, (item["path"] for item in source[name]["items"].value or ())):
                if path in paths:
                    owner = source[name]["name"].value or path
                    projected.holding(owner).invalid("conflicting duplicate paths")
                paths.add(path)
        if len(source.value) > 1:
            source.forbidden("may not specify more than 1 volume type per source")


FILE_SOURCES: dict[str, Check] = {
    "secret": _keys_of("secretName"),
    "downwardAPI": _check_downward,
    "configMap": _keys_of("name"),
    "projected": _check_projected,
}
