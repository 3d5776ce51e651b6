"""What NodeRestriction lets a node write, resource by resource.

Each rule yields its objections. Only the first is read, so the code after a `yield` may take for
granted that there was nothing to object to.

Upstream: `Plugin.Admit`, in plugin/pkg/admission/noderestriction.
"""

from collections.abc import Iterator

from kubeling.machinery.identities import NODE_LEASE_NAMESPACE, NODE_PREFIX
from kubeling.machinery.objects import Object, dig, labels_of, owners_of, updated, with_annotations
from kubeling.registry.admission.node_restriction.pods import pod_objections, token_objections
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry
from kubeling.rules.local_storage import CREATE_DIRECTORY, directory_of

_RESERVED_DOMAINS = (".kubernetes.io", ".k8s.io")
_KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBELET_LABELS = (
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
)
_RESIZING = ("capacity", "conditions", "allocatedResources", "allocatedResourceStatuses")
"""The fields of a claim's status in which a kubelet reports a resize."""


def objections(registry: Registry, node: str, attributes: AdmissionAttributes) -> Iterator[str]:
    """Why the node may not make this write. A resource without a rule has no objections."""
    request, new, old = attributes.request, attributes.obj, attributes.old
    match request.resource.qualified:
        case "pods":
            yield from pod_objections(registry, node, attributes)
        case "serviceaccounts" if request.subresource == "token":
            yield from token_objections(registry, node, attributes)
        case "nodes":
            yield from _to_node(node, attributes)
        case "persistentvolumeclaims":
            yield from _to_claim(node, attributes)
        case "persistentvolumes" if new and old and directory_of(old):
            yield from _to_built_in_volume(node, new, old)
        case "leases.coordination.k8s.io" if request.namespace != NODE_LEASE_NAMESPACE:
            yield f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
        case "leases.coordination.k8s.io" if request.name != node:
            yield "can only access node lease with the same name as the requesting node"
        case "csinodes.storage.k8s.io" if request.name != node:
            yield "can only access CSINode with the same name as the requesting node"
        case "resourceslices.resource.k8s.io" if attributes.operation != "UPDATE":
            if dig(new or old, "spec", "nodeName") != node:
                verb = attributes.operation.lower()
                yield f"can only {verb} ResourceSlice with the same NodeName as the requesting node"
        case "certificatesigningrequests.certificates.k8s.io" if new and not old:
            yield from _to_signing_request(node, new["spec"])


def _to_node(node: str, attributes: AdmissionAttributes) -> Iterator[str]:
    new, old, may_not = attributes.obj, attributes.old, f'node "{node}" is not allowed to'
    if attributes.request.name != node:
        yield f'{may_not} modify node "{attributes.request.name}"'
    if new is None:
        return
    source = new["spec"].get("configSource")
    if old is None:
        if source is not None:
            yield f"{may_not} create pods with a non-nil configSource"
        if labels := _reserved_labels(labels_of(new), {}):
            yield f"{may_not} set the following labels: {labels}"
        return
    if source is not None and source != old["spec"].get("configSource"):
        yield f"{may_not} update configSource to a new non-nil configSource"
    if new["spec"].get("taints") != old["spec"].get("taints"):
        yield f"{may_not} modify taints"
    if owners_of(new) != owners_of(old):
        yield f"{may_not} modify ownerReferences"
    if labels := _reserved_labels(labels_of(new), labels_of(old)):
        yield f"is not allowed to modify labels: {labels}"


def _reserved_labels(new: Object, old: Object) -> str:
    """Those of the changed labels by which a node could draw workloads that are not for it."""
    reserved = []
    for key in sorted(new.keys() | old.keys()):
        domain = f".{key.partition('/')[0]}" if "/" in key else ""
        is_own = key in _KUBELET_LABELS or domain.endswith(_KUBELET_DOMAINS)
        if new.get(key) != old.get(key) and domain.endswith(_RESERVED_DOMAINS) and not is_own:
            reserved.append(key)
    return ", ".join(reserved)


def _to_claim(node: str, attributes: AdmissionAttributes) -> Iterator[str]:
    if attributes.request.subresource != "status" or not attributes.obj or not attributes.old:
        yield "may only update PVC status"
    elif _apart_from_resizing(attributes.obj) != _apart_from_resizing(attributes.old):
        yield (
            f'node "{node}" is not allowed to update fields other than status.quantity and '
            "status.conditions"
        )


def _apart_from_resizing(claim: Object) -> Object:
    status = updated(claim["status"], dict.fromkeys(_RESIZING))
    return _apart_from_bookkeeping(claim) | {"status": status}


def _to_built_in_volume(node: str, new: Object, old: Object) -> Iterator[str]:
    made = with_annotations(old, {CREATE_DIRECTORY: None})
    if _apart_from_bookkeeping(new) != _apart_from_bookkeeping(made):
        yield f'node "{node}" may only remove the annotation {CREATE_DIRECTORY}'


def _apart_from_bookkeeping(obj: Object) -> Object:
    return obj | {"metadata": updated(obj["metadata"], resourceVersion=None, managedFields=None)}


def _to_signing_request(node: str, spec: Object) -> Iterator[str]:
    # Here, since every start has a node that writes, and `cryptography` is slow to import.
    from kubeling.pki.signing_requests import KUBELET_SIGNERS, read_request

    if spec["signerName"] in KUBELET_SIGNERS:
        try:
            if read_request(spec["request"]).common_name != NODE_PREFIX + node:
                yield f"can only create a node CSR with CN={NODE_PREFIX}{node}"
        except ValueError as error:
            yield f"unable to parse csr: {error}"
