"""The roles and bindings that a cluster starts with, such as `cluster-admin`, `edit` and `view`.

They are written in `default_roles.txt`, a rule to a line. Its head explains the notation, and this
module turns it into objects.

Upstream: `ClusterRoles` and `ClusterRoleBindings`, in
plugin/pkg/auth/authorizer/rbac/bootstrappolicy.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kubeling.machinery.objects import Object, filled, labels_of, name_of, with_metadata
from kubeling.machinery.resources import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    ROLE_BINDINGS,
    ROLES,
    SERVICE_ACCOUNTS,
)
from kubeling.registry.auth.reconciliation import AUTO_UPDATE
from kubeling.rules.rbac import RBAC_GROUP, aggregated_rules

_CONTROLLER_PREFIX = "system:controller:"
_OFF_BY_DEFAULT = ("route-controller", "selinux-warning-controller", "service-controller")
_EVENTS_RULE = "create,patch,update core,events.k8s.io events"
_VERB_SETS = {
    "read": ("get", "list", "watch"),
    "write": ("create", "delete", "deletecollection", "patch", "update"),
}
_MARKS = {
    "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"},
    "annotations": {AUTO_UPDATE: "true"},
}


@cache
def default_policy() -> list[Object]:
    """Roles and bindings in wire form, with the aggregated roles already filled."""
    blocks = Path(__file__).with_suffix(".txt").read_text().split("\n\n")[1:]
    objects = [obj for block in blocks for obj in _role_and_binding(*block.splitlines())]
    # Only a role that joins another has labels of its own.
    joining = {name_of(obj): obj for obj in objects if labels_of(obj) is not _MARKS["labels"]}
    gathering = {name_of(obj): obj for obj in objects if "aggregationRule" in obj}
    for name in ("view", "edit", "admin"):  # each includes the one before it
        gathering[name]["rules"] = aggregated_rules(gathering[name], joining.values())
    return objects


def controller_accounts(policy: list[Object]) -> list[Object]:
    """The ServiceAccounts of the controllers that have a role in this policy."""
    names = [
        name_of(obj).removeprefix(_CONTROLLER_PREFIX)
        for obj in policy
        if obj["kind"] == CLUSTER_ROLES.kind and name_of(obj).startswith(_CONTROLLER_PREFIX)
    ]
    return [
        SERVICE_ACCOUNTS.type_meta | {"metadata": {"name": name, "namespace": "kube-system"}}
        for name in names
        if name not in _OFF_BY_DEFAULT
    ]


@cache
def default_rules(cluster_role: str) -> list[Object]:
    """The rules that this ClusterRole starts with, whatever has become of the stored one."""
    wanted = CLUSTER_ROLES.kind, cluster_role
    role = next(obj for obj in default_policy() if (obj["kind"], name_of(obj)) == wanted)
    return list(role["rules"])


def _role_and_binding(title: str, *lines: str) -> Iterator[Object]:
    namespace, _, name = title.rpartition("/")
    meta = filled({"name": name, **_MARKS}, namespace=namespace or None)
    role: Object = {**(ROLES if namespace else CLUSTER_ROLES).type_meta, "metadata": meta}
    role["rules"] = []
    if name.startswith(_CONTROLLER_PREFIX):
        yield _binding(role, name, [f"ServiceAccount:{name.removeprefix(_CONTROLLER_PREFIX)}"])
    for line in lines:
        word, *rest = line.split()
        if word == "joins":
            role = with_metadata(role, labels=labels_of(role) | _joining_label(rest[0]))
        elif word == "gathers":
            selector = {"matchLabels": _joining_label(name)}
            role["aggregationRule"] = {"clusterRoleSelectors": [selector]}
        elif word.startswith("bound"):
            yield _binding(role, word.partition("=")[2] or name, rest)
        else:
            role["rules"].append(_rule(_EVENTS_RULE if word == "events" else line))
    yield role


def _joining_label(role: str) -> Object:
    return {f"{RBAC_GROUP}/aggregate-to-{role}": "true"}


@cache
def _rule(line: str) -> Object:
    head, _, names = line.partition(" = ")
    words, groups, *targets = head.split()
    verbs = sorted(verb for word in words.split(",") for verb in _VERB_SETS.get(word, (word,)))
    if groups == "-":
        return {"verbs": verbs, "nonResourceURLs": targets}
    api_groups = ["" if group == "core" else group for group in groups.split(",")]
    rule = {"verbs": verbs, "apiGroups": api_groups, "resources": targets}
    return rule | {"resourceNames": names.split()} if names else rule


def _binding(role: Object, name: str, subjects: list[str]) -> Object:
    binding = {
        **(ROLE_BINDINGS if role["kind"] == ROLES.kind else CLUSTER_ROLE_BINDINGS).type_meta,
        "metadata": role["metadata"] | {"name": name},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": role["kind"], "name": name_of(role)},
    }
    return filled(binding, subjects=list(map(_subject, subjects)) or None)


def _subject(text: str) -> Object:
    kind, _, name = text.partition(":")
    home = {"namespace": "kube-system"} if kind == "ServiceAccount" else {"apiGroup": RBAC_GROUP}
    return {"kind": kind, "name": name, **home}
