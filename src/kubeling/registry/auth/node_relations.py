"""Which objects a node needs because of the pods that are bound to it.

A node may read a Secret only if a chain leads to it: from the node to one of its pods, and on to
the Secret, either directly or through a claim and its volume.

Upstream: `Graph`, in plugin/pkg/auth/authorizer/node.
Differs: Kubernetes keeps a graph of all such links up to date. Here each request walks from the
node's pods.
"""

from collections.abc import Iterable, Iterator

from kubeling.machinery import resources as r
from kubeling.machinery.objects import Key, Object, annotations_of, dig, name_of, namespace_of
from kubeling.registry.auth.indexes import find
from kubeling.registry.rest.registry import Registry
from kubeling.rules.pod_references import (
    MIRROR_ANNOTATION,
    claim_names,
    config_map_names,
    secret_names,
)
from kubeling.rules.pods import node_of

_HAVE_NODE_NAME = {each.plural: each for each in (r.PODS, r.RESOURCE_SLICES, r.VOLUME_ATTACHMENTS)}
_NODE_SECRETS = ("secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef")


def is_related(registry: Registry, node: str, plural: str, key: Key) -> bool:
    """Whether the object of this resource and key belongs to the node or is used by its pods."""
    if resource := _HAVE_NODE_NAME.get(plural):
        return bool(dig(registry.table(resource).get(key), "spec", "nodeName") == node)
    pods = find(registry.table(r.PODS), _by_node, node)
    return any(key in _needs(registry, pod, plural) for pod in pods)


def _by_node(pod: Object) -> Iterable[str]:
    """A node writes its mirror pods itself, so what they name gives it no right."""
    return () if MIRROR_ANNOTATION in annotations_of(pod) else (node_of(pod),)


def _by_claim(volume: Object) -> Iterable[Key]:
    claim = volume["spec"].get("claimRef")
    return [(claim.get("namespace", ""), claim.get("name", ""))] if claim else ()


def _needs(registry: Registry, pod: Object, plural: str) -> list[Key]:
    keys = [(namespace_of(pod), name) for name in _names_in(pod, plural)]
    if plural in ("persistentvolumes", "secrets"):
        claims = [(namespace_of(pod), name) for name in claim_names(pod)]
        for volume in find(registry.table(r.PERSISTENT_VOLUMES), _by_claim, *claims):
            keys += _secrets_of(volume) if plural == "secrets" else [("", name_of(volume))]
    return keys


def _names_in(pod: Object, plural: str) -> Iterable[str]:
    spec = pod["spec"]
    match plural:
        case "secrets":
            return secret_names(spec)
        case "configmaps":
            return config_map_names(spec)
        case "persistentvolumeclaims":
            return claim_names(pod)
        case "serviceaccounts":
            return [spec.get("serviceAccountName", "")]
        case "resourceclaims":
            made = pod["status"].get("resourceClaimStatuses", ())
            claims = (*spec.get("resourceClaims", ()), *made)
            return [claim.get("resourceClaimName", "") for claim in claims]
    return ()


def _secrets_of(volume: Object) -> Iterator[Key]:
    """The Secrets that a node needs to mount it, not those for a driver's controller."""
    namespace = volume["spec"]["claimRef"].get("namespace", "")
    for source in volume["spec"].values():
        if name := dig(source, "secretName"):
            yield source.get("secretNamespace") or namespace, name
        for field in _NODE_SECRETS:
            if reference := dig(source, field):
                yield reference.get("namespace", namespace), reference.get("name", "")
