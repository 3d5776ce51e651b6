"""How the kinds of the group name, select and configure devices.

The scheduler runs a selector for device after device, so one whose estimated cost is too high is
refused as it is written.

Upstream: validateCELSelector, in pkg/apis/resource/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.machinery.objects import canonical
from kubeling.registry.kinds.pod.disks import check_csi_driver_name
from kubeling.registry.validation.checks import Field, Seen

MOST = 32
"""The length of nearly every list in the group."""
_LONGEST_TEXT = 10 * 1024
_COST_LIMIT = 1_000_000


def check_pool_name(name: Field) -> None:
    for part in name.value.split("/") if name.required().max_bytes(253) else ():
        name.holding(part).must_match(names.dns_subdomain)


def check_named(items: Field, limit: int) -> None:
    """Checks a list of at most `limit` items, each with a name of its own."""
    seen: Seen = set()
    for item in items.max_items(limit):
        item["name"].must_match(names.dns_label).unique(seen)


def check_attribute_name(name: Field) -> None:
    *domains, identifier = name.value.split("/")
    if len(domains) > 1:
        return  # Kubernetes lets these pass
    for domain in domains:
        if name.holding(domain).required("the domain must not be empty"):
            check_csi_driver_name(name.holding(domain))
    part = name.holding(identifier).max_bytes(MOST)
    part.required("the name must not be empty" if domains else "name required")
    if part and not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", identifier):
        part.invalid(
            "a valid C identifier must start with alphabetic character or '_', followed by a "
            "string of alphanumeric characters or '_' (e.g. 'my_name',  or 'MY_NAME',  or "
            "'MyName', regex used for validation is '[A-Za-z_][A-Za-z0-9_]*')"
        )


def check_configuration(configuration: Field) -> None:
    if opaque := configuration["opaque"].required():
        check_csi_driver_name(opaque["driver"])
        check_free_form(opaque["parameters"])


def check_free_form(data: Field) -> None:
    """Checks a JSON object that only a driver understands."""
    if data.value is None:
        data.missing()
    elif len(canonical(data.value)) > _LONGEST_TEXT:
        data.too_long(_LONGEST_TEXT)
    elif not isinstance(data.value, dict):
        data.holding("<value omitted>").invalid("must be a valid JSON object")


def check_selectors(selectors: Field) -> None:
    for selector in selectors.max_items(MOST):
        expression = selector["cel"].required()["expression"]
        if expression.value is None or not expression.is_new:
            continue
        if len(expression.value.encode()) > _LONGEST_TEXT:
            expression.too_long(_LONGEST_TEXT)
        else:
            _check_expression(expression)


def _check_expression(expression: Field) -> None:
    from kubeling import cel
    from kubeling.rules.devices import compile_selector

    try:
        program = compile_selector(expression.value)
    except cel.CompileError as error:
        expression.invalid(f"compilation failed: {error}")
        return
    if program.type not in (cel.BOOL, cel.DYN):
        expression.invalid(f"must evaluate to bool or the unknown type, not {program.type}")
    elif program.cost > _COST_LIMIT:
        expression.forbidden("too complex, exceeds cost limit")
