"""Shapes of check that recur in a pod's spec, whose structs have many fields and set few."""

from collections.abc import Mapping

from kubeling.machinery.names import Rule
from kubeling.registry.validation.checks import Check, Field

_MISSPELT = {"cephfs": "cephFS", "downwardAPI": "downwarAPI"}
"""How Kubernetes names these members when they are one too many."""


def check_present(struct: Field, checks: Mapping[str, Check]) -> None:
    """Runs the check of each field that is set. Those that are not cost nothing."""
    for name in struct.value or ():
        if check := checks.get(name):
            check(struct[name])


def check_one_of(union: Field, members: Mapping[str, Check], what: str) -> None:
    """Exactly one member must be set. The first in the table's order is taken as the one."""
    given = [name for name in members if name in union.value]
    if not given:
        union.missing(f"must specify a {what} type")
        return
    members[given[0]](union[given[0]])
    for name in given[1:]:
        union[_MISSPELT.get(name, name)].forbidden(f"may not specify more than 1 {what} type")


def requiring(*names: str) -> Check:
    def check(struct: Field) -> None:
        for name in names:
            struct[name].required()

    return check


def matching(rule: Rule) -> Check:
    def check(field: Field) -> None:
        field.matches_if_given(rule)

    return check


def among(*supported: str) -> Check:
    def check(field: Field) -> None:
        field.chosen_from(*supported)

    return check
