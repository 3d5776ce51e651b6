"""The CEL rules of a schema must be well declared, must compile, and must be cheap enough.

The cost is estimated for the worst object that the schema allows. A rule on the items of a list
runs once for each, and a list without `maxItems` is taken to fill a whole request of 3 MiB. That is
why a harmless rule is often refused until the lists and strings around it are given bounds.

Upstream: `CELSchemaContext`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubeling import cel
from kubeling.machinery import field_errors
from kubeling.machinery.objects import Object
from kubeling.registry.crd.json_path import resolve_field_path
from kubeling.registry.crd.schema import RULES, Schema
from kubeling.registry.validation.checks import Field

_REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")
_EXPRESSION_BUDGET, _SCHEMA_BUDGET = 10**7, 10**8
_LARGEST_REQUEST = 3 * 1024 * 1024
_BLAMED = 4
"""How many of the costliest rules are named when their total is too high."""

_Costs = list[tuple[int, Field]]


class _Site(NamedTuple):
    """A node of the schema, with what the nodes above it mean for its rules."""

    node: Field
    schema: Schema
    occurrences: int | None = 1
    """How often one object can hold it. None if some list or map above it has no bound."""
    uncorrelated: str = ""
    """The path of a list above it whose items have no keys, and so no `oldSelf`."""
    typed: bool = True
    """False below a node whose type is a scalar, which can hold no other value."""


def check_declarations(node: Field) -> None:
    """Checks the fields of each rule of this node, without compiling anything."""
    for rule in node[RULES]:
        source, message = (rule.value.get(name, "").strip() for name in ("rule", "message"))
        if not source:
            rule["rule"].missing("rule is not specified")
        elif rule["message"] and not message:
            rule["message"].invalid("must be non-empty if specified")
        elif _has_breaks(message):
            rule["message"].invalid("must not contain line breaks")
        elif _has_breaks(source) and not message:
            rule["message"].missing("message must be specified if rule contains line breaks")
        if (expression := rule["messageExpression"]) and not expression.value.strip():
            expression.missing("messageExpression must be non-empty if specified")
        if rule["reason"].value not in (None, *_REASONS):
            rule["reason"].unsupported(*_REASONS)
        if path := rule["fieldPath"]:
            try:
                resolve_field_path(Schema(node.value), path.value)
            except ValueError:
                path.invalid("must be a valid path")


def _has_breaks(text: str) -> bool:
    return "\n" in text or "\r" in text


def check_expressions(root: Field, schema: Schema, faulty: list[str]) -> None:
    """Compiles the rules, and holds their estimated cost to the budgets.

    Rules above a `faulty` path are skipped, since they would only repeat that fault.
    """
    costs: _Costs = []
    for site in _sites(_Site(root, schema)):
        if not any(path.startswith(f"{site.node.path}.") for path in faulty):
            costs += _check_site(site)
    for cost, expression in costs:
        if cost > _EXPRESSION_BUDGET:
            what = f"estimated {expression.path.rpartition('.')[2]} cost"
            expression.forbidden(_over_budget(what, cost, _EXPRESSION_BUDGET))
    if (total := sum(cost for cost, _ in costs)) <= _SCHEMA_BUDGET:
        return
    what = "estimated rule cost total"
    for cost, expression in sorted(costs, key=lambda each: -each[0])[:_BLAMED]:
        if cost >= _SCHEMA_BUDGET // 100:
            expression.forbidden(
                f"contributed to {what} exceeding cost limit for entire OpenAPIv3 schema"
            )
    root.forbidden(
        _over_budget(f"{RULES} {what} for entire OpenAPIv3 schema", total, _SCHEMA_BUDGET)
    )


def _sites(site: _Site) -> Iterator[_Site]:
    node, schema, occurrences, uncorrelated, typed = site
    if not schema.has_rules:
        return
    if schema.type not in ("", "array", "object"):
        typed = False

    def times(bound: str) -> int | None:
        most = schema.keywords.get(bound)
        return None if most is None or occurrences is None else occurrences * max(most, 0)

    here = site._replace(typed=typed)
    for name, child in schema.properties.items():
        yield from _sites(here._replace(node=node["properties"].key(name), schema=child))
    if schema.additional:
        entries = here._replace(node=node["additionalProperties"], schema=schema.additional)
        yield from _sites(entries._replace(occurrences=times("maxProperties")))
    if schema.items:
        if not uncorrelated and schema.list_type != "map":
            uncorrelated = node.path
        items = _Site(node["items"], schema.items, times("maxItems"), uncorrelated, typed)
        yield from _sites(items)
    if RULES in schema.keywords:
        yield site


def _check_site(site: _Site) -> _Costs:
    declared, costs = site.node[RULES], _Costs()
    keywords, is_resource = site.schema.keywords, site.schema.is_resource
    own_type = cel.schema_type(keywords, resource_root=is_resource) if site.typed else None
    if own_type is None:
        detail = (
            f"Internal error: internal error: failed to construct type information for {RULES} "
            "rules: unable to convert structural schema to CEL declarations"
        )
        declared.found.append(field_errors.FieldError("InternalError", declared.path, detail))
        return []
    occurrences = site.occurrences
    if occurrences is None:
        occurrences = _LARGEST_REQUEST // (own_type.min_bytes + 1)
    for field, rule in zip(declared, site.schema.rules, strict=True):
        for name, why in rule.faults.items():
            field[name].holding(_as_go_prints(field.value)).invalid(why)
        if rule.test:
            costs.append((rule.test.cost * occurrences, field["rule"]))
        if rule.message:
            costs.append((rule.message.cost, field["messageExpression"]))
        if rule.is_transition and site.uncorrelated:
            field["rule"].invalid(
                "oldSelf cannot be used on the uncorrelatable portion of the schema within "
                f"{site.uncorrelated}"
            )
        elif field["optionalOldSelf"] and not rule.is_transition:
            field["optionalOldSelf"].invalid("may not be set if oldSelf is not used in rule")
    return costs


def _as_go_prints(rule: Object) -> Object:
    blank = {"rule": "", "message": "", "messageExpression": "", "reason": None, "fieldPath": ""}
    whole = blank | {"optionalOldSelf": None} | rule
    return {name[0].upper() + name[1:]: value for name, value in whole.items()}


def _over_budget(what: str, cost: int, budget: int) -> str:
    ratio = cost / budget
    decimals = 6 if ratio < 1.5 else 1  # or a small excess would read as "1.0x"
    factor = "more than 100x" if ratio > 100 else f"{ratio:.{decimals}f}x"
    return (
        f"{what} exceeds budget by factor of {factor} (try simplifying the rule, or adding "
        "maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)"
    )
