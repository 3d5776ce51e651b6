"""The rules by which a Job fails or succeeds early: `podFailurePolicy` and `successPolicy`.

Upstream: validatePodFailurePolicy and validateSuccessPolicy, in
pkg/apis/batch/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field, Seen
from kubeling.rules.completion_indexes import parse_indexes

_MOST_RULES = 20


def _check_choice(field: Field, *choices: str) -> None:
    listed = " ".join(f'"{choice}"' for choice in choices)
    field.required(f"valid values: [{listed}]").one_of(*choices)


def check_failure_policy(spec: Field) -> None:
    pod = spec["template"]["spec"]
    containers = {each["name"].value for each in (*pod["containers"], *pod["initContainers"])}
    for rule in spec["podFailurePolicy"]["rules"].max_items(_MOST_RULES):
        _check_choice(rule["action"], "Count", "FailIndex", "FailJob", "Ignore")
        if rule["action"].value == "FailIndex" and not spec["backoffLimitPerIndex"]:
            rule["action"].invalid("requires the backoffLimitPerIndex to be set")
        exits, conditions = rule["onExitCodes"], rule["onPodConditions"]
        if exits:
            _check_exit_codes(exits, containers)
        for condition in conditions.max_items(_MOST_RULES):
            condition["type"].must_match(names.qualified_name)
            _check_choice(condition["status"], "False", "True", "Unknown")
        if exits and conditions:
            rule.invalid("specifying both OnExitCodes and OnPodConditions is not supported")
        elif not exits and not conditions:
            rule.invalid("specifying one of OnExitCodes and OnPodConditions is required")


def _check_exit_codes(exits: Field, containers: set[str]) -> None:
    _check_choice(exits["operator"], "In", "NotIn")
    container = exits["containerName"]
    if container.value is not None and container.value not in containers:
        container.invalid("must be one of the container or initContainer names in the pod template")
    codes = exits["values"].max_items(255)
    if not codes:
        codes.invalid("at least one value is required")
    elif codes.value != sorted(codes.value):
        codes.invalid("must be ordered")
    seen: Seen = set()
    for code in codes:
        if code.unique(seen).value == 0 and exits["operator"].value == "In":
            code.invalid("must not be 0 for the In operator")


def check_indexes(field: Field, name: str, completions: int) -> list[range]:
    """Parses completion indexes such as `1,3-5`. Text that is wrong is reported, and gives none."""
    try:
        return parse_indexes(field.value or "", completions)
    except ValueError as error:
        field.invalid(f"error parsing {name}: {error}")
        return []


def check_success_policy(policy: Field, completions: int) -> None:
    rules = policy["rules"].max_items(_MOST_RULES)
    rules.required("at least one rules must be specified when the successPolicy is specified")
    for rule in rules:
        indexes, count = rule["succeededIndexes"].max_bytes(64 * 1024), rule["succeededCount"]
        if not rule.value:
            rule.missing("at least one of succeededCount or succeededIndexes must be specified")
        listed = sum(map(len, check_indexes(indexes, "succeededIndexes", completions)))
        count.at_least(0)
        check_at_most(count, completions, f"{completions} (the number of specified completions)")
        if indexes.value is not None:
            what = "the number of indexes in the specified succeededIndexes field"
            check_at_most(count, listed, f"{listed} ({what})")


def check_at_most(count: Field, limit: int, described: str) -> None:
    """`described` is how the message names the limit."""
    count.at_most(limit, f"must be less than or equal to {described}")
