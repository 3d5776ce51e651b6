"""Whether a node is one that a pod, or anything else with a NodeSelector, asks for.

This judges one node. The scheduler's NodeAffinity plugin has the same rule for all nodes at once.

Upstream: `RequiredNodeAffinity`, in
staging/src/k8s.io/component-helpers/scheduling/corev1/nodeaffinity.
"""

from kubeling.machinery.objects import EMPTY, Object, dig, labels_of, name_of
from kubeling.machinery.selectors import Requirement


def fits_node(pod_spec: Object, node: Object) -> bool:
    """Whether a node meets both a pod's `nodeSelector` and its required node affinity."""
    if not pod_spec.get("nodeSelector", EMPTY).items() <= labels_of(node).items():
        return False
    affinity = dig(pod_spec, "affinity", "nodeAffinity", default=EMPTY)
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return required is None or selects_node(required, node)


def selects_node(selector: Object, node: Object) -> bool:
    return any(term_matches(term, node) for term in selector["nodeSelectorTerms"] or ())


def term_matches(term: Object, node: Object) -> bool:
    """Whether a node meets all of a term's requirements. An empty term matches no node."""
    facts = {"matchExpressions": labels_of(node), "matchFields": {"metadata.name": name_of(node)}}
    return bool(term) and all(
        Requirement(each["key"], each["operator"], tuple(each.get("values", ()))).matches(values)
        for field, values in facts.items()
        for each in term.get(field, ())
    )
