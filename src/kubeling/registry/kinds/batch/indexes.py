"""The check of a field that holds completion indexes."""

from kubeling.registry.validation.checks import Field
from kubeling.rules.completion_indexes import parse_indexes


def check_indexes(field: Field, name: str, completions: int) -> list[range]:
    try:
        return parse_indexes(field.value or "", completions)
    except ValueError as error:
        field.invalid(f"error parsing {name}: {error}")
        return []
