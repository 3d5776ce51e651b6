"""The Node authorizer: confines a kubelet to its own node, its pods and what they use.

A kubelet must read the Secrets of its pods. A role can grant only all Secrets or a fixed list, so
under RBAC one broken machine would give away every Secret in the cluster. This authorizer allows a
read only if `node_relations.py` finds that a pod on that node uses the object. Resources without a
rule here are held to the default role `system:node`.

A creation has no name in its URL, so it cannot be confined here. That, and all else that depends on
the body, is left to the admission plugin NodeRestriction.

Upstream: `NodeAuthorizer`, in plugin/pkg/auth/authorizer/node.
Differs: a node may patch the volumes of the built-in storage class that its pods use.
"""

from collections.abc import Callable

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


def decide_for_node(registry: Registry, node: str, attributes: AuthorizationAttributes) -> Decision:
    if not node:
        return Decision(False, f'unknown node for user "{attributes.user.name}"')
    if rule := _RULES.get((attributes.group, attributes.resource)):
        objection = rule(_NodeRequest(registry, node, attributes))
        return Decision(objection is None, objection or "")
    rules = default_rules("system:node")
    return Decision(any(allows(each, attributes.permission) for each in rules))


class _NodeRequest:
    """One request by a node. Each rule returns None to allow it, or else the reason not to."""

    def __init__(self, registry: Registry, node: str, attributes: AuthorizationAttributes) -> None:
        self.registry, self.node, self.attributes = registry, node, attributes
        self.verb, self.subresource = attributes.verb, attributes.subresource
        self.namespace, self.name = attributes.namespace, attributes.name

    def if_related(self) -> str | None:
        if not self.name:
            return "No Object name found"
        key = self.namespace, self.name
        if is_related(self.registry, self.node, self.attributes.resource, key):
            return None
        return f"no relationship found between node '{self.node}' and this object"

    @property
    def selects_own(self) -> bool:
        """Whether a field selector confines the request to objects with this node's name."""
        try:
            terms = parse_field_selector(self.attributes.field_selector).equal
        except ValueError:
            return False
        return ("spec.nodeName", self.node) in terms

    def get_related(self) -> str | None:
        if self.verb != "get":
            return "can only get individual resources of this type"
        return "cannot get subresource" if self.subresource else self.if_related()

    def read_related(self) -> str | None:
        if self.verb not in _READS:
            return "can only read resources of this type"
        if self.subresource:
            return "cannot read subresource"
        if not self.namespace:
            return "can only read namespaced object of this type"
        return self.if_related()

    def claims(self) -> str | None:
        if self.subresource != "status":
            return self.get_related()
        if self.verb not in _CHANGES:
            return "can only get/update/patch this type"
        return self.if_related()

    def volumes(self) -> str | None:
        """A node also provisions the built-in class, and says when it has made a volume."""
        if self.verb == "patch" and not self.subresource:
            volume = self.registry.table(PERSISTENT_VOLUMES).get(("", self.name))
            if volume and directory_of(volume):
                return self.if_related()
        return self.get_related()

    def accounts(self) -> str | None:
        if self.verb == "get" and not self.subresource:
            return self.read_related()
        if self.verb != "create" or not self.name:
            return "can only create tokens for individual service accounts"
        if self.subresource != "token":
            return "can only create token subresource of serviceaccount"
        return self.if_related()

    def leases(self) -> str | None:
        if self.verb not in _ON_ONE_OBJECT:
            return "can only get, create, update, patch, or delete a node lease"
        if self.namespace != NODE_LEASE_NAMESPACE:
            return f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
        return self.if_named_as_node("node lease")

    def csi_nodes(self) -> str | None:
        if self.verb not in _ON_ONE_OBJECT:
            return "can only get, create, update, patch, or delete a CSINode"
        if self.subresource:
            return "cannot authorize CSINode subresources"
        return self.if_named_as_node("CSINode")

    def if_named_as_node(self, noun: str) -> str | None:
        if self.verb == "create" or self.name == self.node:
            return None
        return f"can only access {noun} with the same name as the requesting node"

    def slices(self) -> str | None:
        if self.subresource:
            return "cannot authorize ResourceSlice subresources"
        if self.verb in _ON_ONE_OBJECT:
            return None if self.verb == "create" else self.if_related()
        if self.verb not in ("list", "watch", "deletecollection"):
            verbs = "get, watch, list, create, update, patch, delete, deletecollection"
            return f"only the following verbs are allowed for a ResourceSlice: {verbs}"
        if self.selects_own:
            return None
        return "can only list/watch/deletecollection resourceslices with nodeName field selector"

    def nodes(self) -> str | None:
        match self.subresource, self.verb:
            case ("", "create") | ("" | "status", "update" | "patch"):
                return None
            case "", "get" | "list" | "watch":
                if self.name == self.node:
                    return None
                which = f"'{self.name}'" if self.name else "all nodes"
                return f"node '{self.node}' cannot read {which}, only its own Node object"
        return ""

    def pods(self) -> str | None:
        match self.subresource, self.verb:
            case ("", "create" | "delete") | ("eviction", "create"):
                return None
            case "status", "update" | "patch":
                return None
            case "", "get":
                return self.if_related()
            case "", "list" | "watch":
                if self.selects_own:
                    return None
                if self.name:
                    return self.if_related()
                return "can only list/watch pods with spec.nodeName field selector"
        return ""


_RULES: dict[tuple[str, str], Callable[[_NodeRequest], str | None]] = {
    ("", "configmaps"): _NodeRequest.read_related,
    ("", "nodes"): _NodeRequest.nodes,
    ("", "persistentvolumeclaims"): _NodeRequest.claims,
    ("", "persistentvolumes"): _NodeRequest.volumes,
    ("", "pods"): _NodeRequest.pods,
    ("", "secrets"): _NodeRequest.read_related,
    ("", "serviceaccounts"): _NodeRequest.accounts,
    ("coordination.k8s.io", "leases"): _NodeRequest.leases,
    ("resource.k8s.io", "resourceclaims"): _NodeRequest.get_related,
    ("resource.k8s.io", "resourceslices"): _NodeRequest.slices,
    ("storage.k8s.io", "csinodes"): _NodeRequest.csi_nodes,
    ("storage.k8s.io", "volumeattachments"): _NodeRequest.get_related,
}
