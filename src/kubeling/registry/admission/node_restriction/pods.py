"""What NodeRestriction lets a node do to pods, and which tokens it may ask for on their behalf.

A node reports on, deletes and evicts only the pods that are bound to it. It creates only mirror
pods, and those may refer to no other object, since a node may read whatever its pods use. It gets a
ServiceAccount's token only if that is bound to one of its own pods, so the token dies with the pod.

Upstream: `admitPod` and `admitServiceAccount`, in plugin/pkg/admission/noderestriction.
"""

from collections.abc import Iterator

from kubeling.machinery import errors
from kubeling.machinery import resources as r
from kubeling.machinery.objects import Key, Object, dig, labels_of, namespace_of, owners_of, uid_of
from kubeling.registry.auth.authorizer import is_allowed
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry
from kubeling.rules import pod_references
from kubeling.rules.pods import node_of

_AUDIENCE_VERB = "request-serviceaccounts-token-audience"
_OWN_PODS = "pods with spec.nodeName set to itself"
_VOLUME_REFERENCES = {
    "csi": "csidrivers (via CSI volumes)",
    "glusterfs": "endpoints (via glusterFS volumes)",
    "persistentVolumeClaim": "persistentvolumeclaims",
    "ephemeral": "persistentvolumeclaims (via ephemeral volumes)",
}


def pod_objections(registry: Registry, node: str, attributes: AdmissionAttributes) -> Iterator[str]:
    new, old, request = attributes.obj, attributes.old, attributes.request
    match request.subresource:
        case "" if new and not old:
            yield from _to_mirror_pod(registry, node, new)
        case "" if old and not new:
            if node_of(old) != node:
                yield f'node "{node}" can only delete {_OWN_PODS}'
        case "":
            operation = f'unexpected operation "{attributes.operation}"'
            yield f'{operation}, node "{node}" can only create and delete mirror pods'
        case "status" if new and old:
            if node_of(old) != node:
                yield f'node "{node}" can only update pod status for {_OWN_PODS}'
            if labels_of(new) != labels_of(old):
                yield f'node "{node}" cannot update labels through pod status'
            claims = "status", "resourceClaimStatuses"
            if dig(new, *claims) != dig(old, *claims):
                yield f'node "{node}" cannot update resource claim statues'
        case "eviction":
            if node_of(_existing(registry, r.PODS, request.key)) != node:
                yield f"node {node} can only evict {_OWN_PODS}"
        case other:
            allowed = "only 'status' and 'eviction' are allowed"
            yield f'unexpected pod subresource "{other}", {allowed}'


def _to_mirror_pod(registry: Registry, node: str, pod: Object) -> Iterator[str]:
    may_only, owners = f'node "{node}" can only create', owners_of(pod)
    mirror_mark = pod_references.MIRROR_ANNOTATION
    if dig(pod, "metadata", "annotations", mirror_mark) is None:
        yield f'pod does not have "{mirror_mark}" annotation, {may_only} mirror pods'
    if node_of(pod) != node:
        yield f"{may_only} {_OWN_PODS}"
    if len(owners) > 1:
        yield f"{may_only} pods with a single owner reference set to itself"
    owned_by = [(each["apiVersion"], each["kind"], each["name"]) for each in owners]
    if owned_by != [("v1", "Node", node)]:
        yield f"{may_only} pods with an owner reference set to itself"
        return
    if not owners[0].get("controller"):
        yield f"{may_only} pods with a controller owner reference set to itself"
    if owners[0].get("blockOwnerDeletion"):
        yield f'node "{node}" must not set blockOwnerDeletion on an owner reference'
    if owners[0]["uid"] != (uid := uid_of(_existing(registry, r.NODES, ("", node)))):
        yield f"node {node} UID mismatch: expected {owners[0]['uid']} got {uid}"
    for what in _references(pod["spec"]):
        yield f'node "{node}" can not create pods that reference {what}'


def _references(spec: Object) -> Iterator[str]:
    """The sorts of objects that a pod refers to, in the words of a refusal."""
    direct = {
        "serviceaccounts": spec.get("serviceAccountName"),
        "secrets": pod_references.secret_names(spec),
        "configmaps": pod_references.config_map_names(spec),
        "resourceclaims": spec.get("resourceClaims"),
    }
    yield from (what for what, used in direct.items() if used)
    for volume in spec.get("volumes", ()):
        yield from (what for source, what in _VOLUME_REFERENCES.items() if source in volume)
    if any(source.keys() - {"downwardAPI"} for source in pod_references.projections(spec)):
        yield "other objects (via projected volumes)"


def token_objections(
    registry: Registry, node: str, attributes: AdmissionAttributes
) -> Iterator[str]:
    request, spec = attributes.request, dig(attributes.obj, "spec")
    bound = spec.get("boundObjectRef") or {}
    if (bound.get("apiVersion"), bound.get("kind")) != ("v1", "Pod") or "name" not in bound:
        yield "node requested token not bound to a pod"
        return
    if "uid" not in bound:
        yield "node requested token with a pod binding without a uid"
        return
    pod = _existing(registry, r.PODS, (request.namespace, bound["name"]))
    if bound["uid"] != uid_of(pod):
        yield (
            f"the UID in the bound object reference ({bound['uid']}) does not match the UID in "
            f"record ({uid_of(pod)}). The object might have been deleted and then recreated"
        )
    if node_of(pod) != node:
        yield "node requested token bound to a pod scheduled on a different node"
    audience, *others = spec["audiences"] or [""]
    if others:
        yield "node may only request 0 or 1 audiences"
    # A right to an audience is granted as if the audience were a resource.
    target = {"resource": audience, "namespace": request.namespace, "name": request.name}
    is_expected = audience in _audiences(registry, pod)
    if not is_expected and not is_allowed(registry, request.user, _AUDIENCE_VERB, **target):
        yield (
            f'audience "{audience}" not found in pod spec volume, {request.user.name} is not '
            "authorized to request tokens for this audience"
        )


def _audiences(registry: Registry, pod: Object) -> Iterator[str]:
    """The audiences of the pod's projected tokens, and those that its CSI drivers ask for."""
    for source in pod_references.projections(pod["spec"]):
        if "serviceAccountToken" in source:
            yield source["serviceAccountToken"].get("audience", "")
    sources = list(pod["spec"].get("volumes", ()))
    for name in pod_references.claim_names(pod):
        claim = registry.table(r.PERSISTENT_VOLUME_CLAIMS).get((namespace_of(pod), name))
        volume = registry.table(r.PERSISTENT_VOLUMES).get(("", dig(claim, "spec", "volumeName")))
        sources.append(dig(volume, "spec"))
    for source in sources:
        driver = registry.table(r.CSI_DRIVERS).get(("", dig(source, "csi", "driver")))
        yield from (each["audience"] for each in dig(driver, "spec", "tokenRequests", default=()))


def _existing(registry: Registry, resource: r.Resource, key: Key) -> Object:
    if obj := registry.table(resource).get(key):
        return obj
    raise errors.not_found(resource._replace(plural=resource.kind.lower()), key[1])
