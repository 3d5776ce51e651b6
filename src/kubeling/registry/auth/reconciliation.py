"""Gives a default role or binding back what it lacks, at each start.

A new release may need a right that the stored role does not have, and an edit may have locked a
component out. So whatever is missing is added. What an administrator has added stays, and an object
whose annotation `rbac.authorization.kubernetes.io/autoupdate` is `"false"` is left alone.

Upstream: staging/src/k8s.io/component-helpers/auth/rbac/reconciliation.
Differs: a binding that names another role is changed in place, where Kubernetes makes it anew.
"""

from kubeling.machinery.objects import (
    Object,
    annotations_of,
    dig,
    filled,
    labels_of,
    updated,
    with_metadata,
)
from kubeling.rules.rbac import Permission, lacking

AUTO_UPDATE = "rbac.authorization.kubernetes.io/autoupdate"


def reconciled(stored: Object, default: Object) -> Object:
    """The stored role or binding as it should be. It equals `stored` if nothing is missing."""
    if annotations_of(stored).get(AUTO_UPDATE) == "false":
        return stored
    marked = with_metadata(
        stored,
        labels={**labels_of(default), **labels_of(stored)},
        annotations={**annotations_of(default), **annotations_of(stored)},
    )
    return _binding(marked, default) if "roleRef" in default else _role(marked, default)


def _role(stored: Object, default: Object) -> Object:
    if "aggregationRule" in default:  # its rules are the aggregation controller's to fill in
        held, wanted = (
            dig(each, "aggregationRule", "clusterRoleSelectors", default=[])
            for each in (stored, default)
        )
        return stored | {"aggregationRule": {"clusterRoleSelectors": _union(held, wanted)}}
    rules = stored["rules"] or []
    if rules != default["rules"] and (missing := list(lacking(rules, default["rules"]))):
        stored = stored | {"rules": [*rules, *map(_rule_for, missing)]}
    return updated(stored, aggregationRule=None)


def _binding(stored: Object, default: Object) -> Object:
    """Whoever was bound to another role does not get the default one."""
    held = stored.get("subjects", []) if stored["roleRef"] == default["roleRef"] else []
    subjects = _union(held, default.get("subjects", []))
    return updated(stored, roleRef=default["roleRef"], subjects=subjects or None)


def _union(held: list[Object], wanted: list[Object]) -> list[Object]:
    return [*held, *(each for each in wanted if each not in held)]


def _rule_for(permission: Permission) -> Object:
    if permission.path is not None:
        return {"verbs": [permission.verb], "nonResourceURLs": [permission.path]}
    rule = {
        "verbs": [permission.verb],
        "apiGroups": [permission.group],
        "resources": [permission.resource],
    }
    return filled(rule, resourceNames=None if permission.name is None else [permission.name])
