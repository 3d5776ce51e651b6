"""The rules of NodeRestriction. Each yields its objections to a write, and the first counts."""

from collections.abc import Iterator

from kubeling.machinery.identities import NODE_LEASE_NAMESPACE, NODE_PREFIX
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    dig,
    labels_of,
    owners_of,
    updated,
    with_annotations,
)
from kubeling.pki.signing_requests import (
    KUBELET_CLIENT_SIGNER,
    KUBELET_SERVING_SIGNER,
    read_request,
)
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
_RESIZING = dict.fromkeys(
    ("capacity", "conditions", "allocatedResources", "allocatedResourceStatuses")
)


def objections(registry: Registry, node: str, attempt: AdmissionAttributes) -> Iterator[str]:
    request = attempt.request
    match request.resource.qualified:
        case "pods":
            yield from pod_objections(registry, node, attempt)
        case "serviceaccounts" if request.subresource == "token":
            yield from token_objections(registry, node, attempt)
        case "nodes":
            yield from _to_node(node, attempt)
        case "persistentvolumeclaims":
            yield from _to_claim(node, attempt)
        case "persistentvolumes" if attempt.obj and attempt.old and directory_of(attempt.old):
            yield from _to_built_in_volume(node, attempt.obj, attempt.old)
        case "leases.coordination.k8s.io" if request.namespace != NODE_LEASE_NAMESPACE:
            yield f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
        case "leases.coordination.k8s.io" if request.name != node:
            yield "can only access node lease with the same name as the requesting node"
        case "csinodes.storage.k8s.io" if request.name != node:
            yield "can only access CSINode with the same name as the requesting node"
        case "resourceslices.resource.k8s.io" if attempt.operation != "UPDATE":
            if dig(attempt.obj or attempt.old, "spec", "nodeName") != node:
                verb = attempt.operation.lower()
                yield f"can only {verb} ResourceSlice with the same NodeName as the requesting node"
        case "certificatesigningrequests.certificates.k8s.io" if attempt.obj and not attempt.old:
            yield from _to_signing_request(node, attempt.obj["spec"])


def _to_node(node: str, attempt: AdmissionAttributes) -> Iterator[str]:
    new, old, may_not = attempt.obj, attempt.old, f'node "{node}" is not allowed to'
    if attempt.request.name != node:
        yield f'{may_not} modify node "{attempt.request.name}"'
    if new is None:
        return
    source = new["spec"].get("configSource")
    if old is None:
        if source is not None:
            yield f"{may_not} create pods with a non-nil configSource"
        if labels := _reserved_labels(labels_of(new), EMPTY):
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


def _to_claim(node: str, attempt: AdmissionAttributes) -> Iterator[str]:
    if attempt.request.subresource != "status" or not attempt.obj or not attempt.old:
        yield "may only update PVC status"
    elif _apart_from_resizing(attempt.obj) != _apart_from_resizing(attempt.old):
        yield (
            f'node "{node}" is not allowed to update fields other than status.quantity and '
            "status.conditions"
        )


def _apart_from_resizing(claim: Object) -> Object:
    return _apart_from_bookkeeping(claim) | {"status": updated(claim["status"], _RESIZING)}


def _to_built_in_volume(node: str, new: Object, old: Object) -> Iterator[str]:
    made = with_annotations(old, {CREATE_DIRECTORY: None})
    if _apart_from_bookkeeping(new) != _apart_from_bookkeeping(made):
        yield f'node "{node}" may only remove the annotation {CREATE_DIRECTORY}'


def _apart_from_bookkeeping(obj: Object) -> Object:
    return obj | {"metadata": updated(obj["metadata"], resourceVersion=None, managedFields=None)}


def _to_signing_request(node: str, spec: Object) -> Iterator[str]:
    if spec["signerName"] in (KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER):
        try:
            if read_request(spec["request"]).common_name != NODE_PREFIX + node:
                yield f"can only create a node CSR with CN={NODE_PREFIX}{node}"
        except ValueError as error:
            yield f"unable to parse csr: {error}"
