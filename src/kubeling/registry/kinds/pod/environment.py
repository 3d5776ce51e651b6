"""A container's `env` and `envFrom`. Each variable has a value or exactly one source for it.

Upstream: ValidateEnv and ValidateEnvFrom, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.kinds.pod.field_references import (
    FIELDS_FOR_VARIABLES,
    check_field_reference,
    check_resource_reference,
)
from kubeling.registry.kinds.pod.structs import check_present
from kubeling.registry.validation.checks import Check, Field, passes_once

_ONLY_ONE = "may not have more than one field specified at a time"


def _check_key_reference(reference: Field) -> None:
    reference["name"].must_match(names.dns_subdomain)
    reference["key"].required().matches(names.config_key)


_VALUE_SOURCES: dict[str, Check] = {
    "fieldRef": lambda reference: check_field_reference(reference, FIELDS_FOR_VARIABLES),
    "resourceFieldRef": lambda ref: check_resource_reference(ref, needs_container=False),
    "configMapKeyRef": _check_key_reference,
    "secretKeyRef": _check_key_reference,
}


@passes_once
def check_env(variables: Field) -> None:
    for variable in variables:
        variable["name"].required().matches(names.env_name)
        if not (source := variable["valueFrom"]):
            continue
        check_present(source, _VALUE_SOURCES)
        if not source.value:
            source.holding("").invalid(
                "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or "
                "`secretKeyRef`"
            )
        elif variable["value"]:
            source.holding("").invalid("may not be specified when `value` is not empty")
        elif len(source.value) > 1:
            source.holding("").invalid(_ONLY_ONE)


@passes_once
def check_env_from(sources: Field) -> None:
    for source in sources:
        source["prefix"].matches(names.env_name)
        given = [source[name] for name in ("configMapRef", "secretRef") if source[name]]
        for reference in given:
            reference["name"].required().matches(names.as_prefix(names.dns_subdomain))
        if len(given) != 1:
            none = "must specify one of: `configMapRef` or `secretRef`"
            sources.holding("").invalid(_ONLY_ONE if given else none)
