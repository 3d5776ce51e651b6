"""The authorizer that confines a kubelet to its own node, its pods and what they use.

Each rule returns None to allow, or else the reason for not doing so. What a node may put into the
objects that it writes is for the admission plugin NodeRestriction to say.
"""

from collections.abc import Callable
from typing import NamedTuple

from kubeling.machinery.identities import NODE_LEASE_NAMESPACE
from kubeling.machinery.resources import PERSISTENT_VOLUMES
from kubeling.machinery.selectors import parse_field_selector
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.default_roles import default_rules
from kubeling.registry.auth.node_relations import is_related
from kubeling.registry.rest.registry import Registry
from kubeling.rules.local_storage import directory_of
from kubeling.rules.rbac import allows

_READS = ("get", "list", "watch")
_CHANGES = ("update", "patch")
_ON_ONE_OBJECT = ("get", "create", "delete", *_CHANGES)


class _Question(NamedTuple):
    registry: Registry
    node: str
    access: AuthorizationAttributes

    def if_related(self) -> str | None:
        access = self.access
        if not access.name:
            return "No Object name found"
        if is_related(self.registry, self.node, access.resource, (access.namespace, access.name)):
            return None
        return f"no relationship found between node '{self.node}' and this object"

    @property
    def selects_own(self) -> bool:
        try:
            terms = parse_field_selector(self.access.field_selector).equal
        except ValueError:
            return False
        return ("spec.nodeName", self.node) in terms


def decide_for_node(registry: Registry, node: str, access: AuthorizationAttributes) -> Decision:
    if not node:
        return Decision(False, f'unknown node for user "{access.user.name}"')
    if rule := _RULES.get((access.group, access.resource)):
        objection = rule(_Question(registry, node, access), access)
        return Decision(objection is None, objection or "")
    return Decision(any(allows(each, access.permission) for each in default_rules("system:node")))


def _get_related(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.verb != "get":
        return "can only get individual resources of this type"
    return "cannot get subresource" if access.subresource else question.if_related()


def _read_related(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.verb not in _READS:
        return "can only read resources of this type"
    if access.subresource:
        return "cannot read subresource"
    if not access.namespace:
        return "can only read namespaced object of this type"
    return question.if_related()


def _claims(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.subresource != "status":
        return _get_related(question, access)
    return (
        question.if_related() if access.verb in _CHANGES else "can only get/update/patch this type"
    )


def _volumes(question: _Question, access: AuthorizationAttributes) -> str | None:
    """A node is also the provisioner of the built-in class, and says when it has made a volume."""
    if access.verb == "patch" and not access.subresource:
        volume = question.registry.table(PERSISTENT_VOLUMES).get(("", access.name))
        if volume and directory_of(volume):
            return question.if_related()
    return _get_related(question, access)


def _accounts(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.verb == "get" and not access.subresource:
        return _read_related(question, access)
    if access.verb != "create" or not access.name:
        return "can only create tokens for individual service accounts"
    if access.subresource != "token":
        return "can only create token subresource of serviceaccount"
    return question.if_related()


def _leases(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.verb not in _ON_ONE_OBJECT:
        return "can only get, create, update, patch, or delete a node lease"
    if access.namespace != NODE_LEASE_NAMESPACE:
        return f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
    return _if_namesake(question, "node lease")


def _csi_nodes(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.verb not in _ON_ONE_OBJECT:
        return "can only get, create, update, patch, or delete a CSINode"
    if access.subresource:
        return "cannot authorize CSINode subresources"
    return _if_namesake(question, "CSINode")


def _if_namesake(question: _Question, noun: str) -> str | None:
    if question.access.verb == "create" or question.access.name == question.node:
        return None
    return f"can only access {noun} with the same name as the requesting node"


def _slices(question: _Question, access: AuthorizationAttributes) -> str | None:
    if access.subresource:
        return "cannot authorize ResourceSlice subresources"
    if access.verb in _ON_ONE_OBJECT:
        return None if access.verb == "create" else question.if_related()
    if access.verb not in ("list", "watch", "deletecollection"):
        return (
            "only the following verbs are allowed for a ResourceSlice: get, watch, list, create, "
            "update, patch, delete, deletecollection"
        )
    if question.selects_own:
        return None
    return "can only list/watch/deletecollection resourceslices with nodeName field selector"


def _nodes(question: _Question, access: AuthorizationAttributes) -> str | None:
    match access.subresource, access.verb:
        case ("", "create") | ("" | "status", "update" | "patch"):
            return None
        case "", "get" | "list" | "watch":
            if access.name == question.node:
                return None
            which = f"'{access.name}'" if access.name else "all nodes"
            return f"node '{question.node}' cannot read {which}, only its own Node object"
    return ""


def _pods(question: _Question, access: AuthorizationAttributes) -> str | None:
    match access.subresource, access.verb:
        case ("", "create" | "delete") | ("status", "update" | "patch") | ("eviction", "create"):
            return None
        case "", "get":
            return question.if_related()
        case "", "list" | "watch":
            if question.selects_own:
                return None
            if access.name:
                return question.if_related()
            return "can only list/watch pods with spec.nodeName field selector"
    return ""


_RULES: dict[tuple[str, str], Callable[[_Question, AuthorizationAttributes], str | None]] = {
    ("", "configmaps"): _read_related,
    ("", "nodes"): _nodes,
    ("", "persistentvolumeclaims"): _claims,
    ("", "persistentvolumes"): _volumes,
    ("", "pods"): _pods,
    ("", "secrets"): _read_related,
    ("", "serviceaccounts"): _accounts,
    ("coordination.k8s.io", "leases"): _leases,
    ("resource.k8s.io", "resourceclaims"): _get_related,
    ("resource.k8s.io", "resourceslices"): _slices,
    ("storage.k8s.io", "csinodes"): _csi_nodes,
    ("storage.k8s.io", "volumeattachments"): _get_related,
}
