"""The flow schemas and priority levels that every cluster starts with, as specs by name.

Upstream: staging/src/k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap/default.go.
"""

from collections.abc import Iterator, Mapping

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import Resource

MANDATORY = ("exempt", "catch-all")
"""Of each kind there is one with each of these names, and its spec cannot be changed."""

AUTO_UPDATE = "apf.kubernetes.io/autoupdate-spec"

_ALL = ["*"]


def objects_of(resource: Resource, specs: Mapping[str, Object]) -> Iterator[Object]:
    annotations = {AUTO_UPDATE: "true"}
    for name, spec in specs.items():
        meta = {"name": name, "generation": 1, "annotations": annotations}
        yield resource.type_meta | {"metadata": meta, "spec": spec, "status": {}}


def priority_levels() -> dict[str, Object]:
    return {
        "exempt": {"type": "Exempt", "exempt": _shares(0, lendable=0)},
        "catch-all": _limited(_shares(5, lendable=0), {"type": "Reject"}),
        "system": _limited(_shares(30, lendable=33), _queues(64)),
        "node-high": _limited(_shares(40, lendable=25), _queues(64)),
        "leader-election": _limited(_shares(10, lendable=0), _queues(16, hand=4)),
        "workload-high": _limited(_shares(40, lendable=50), _queues(128)),
        "workload-low": _limited(_shares(100, lendable=90), _queues(128)),
        "global-default": _limited(_shares(20, lendable=50), _queues(128)),
    }


def _shares(nominal: int, lendable: int) -> Object:
    return {"nominalConcurrencyShares": nominal, "lendablePercent": lendable}


def _limited(shares: Object, response: Object) -> Object:
    return {"type": "Limited", "limited": shares | {"limitResponse": response}}


def _queues(count: int, hand: int = 6) -> Object:
    return {"type": "Queue", "queuing": {"queues": count, "handSize": hand, "queueLengthLimit": 50}}


def flow_schemas() -> dict[str, Object]:
    everyone = [_subject("Group", f"system:{a}") for a in ("unauthenticated", "authenticated")]
    masters, nodes, accounts = (
        [_subject("Group", f"system:{name}")] for name in ("masters", "nodes", "serviceaccounts")
    )
    manager = [_subject("User", "system:kube-controller-manager")]
    scheduler = [_subject("User", "system:kube-scheduler")]
    own = [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": "*"}}]
    leases = _resources("coordination.k8s.io", ["leases"])
    electing = {"resourceRules": [leases | {"verbs": ["get", "create", "update"]}]}
    node_status = _resources("", ["nodes", "nodes/status"]) | {"clusterScope": True}
    reporting = {"resourceRules": [node_status, leases]}
    health = {"verbs": ["get"], "nonResourceURLs": ["/healthz", "/readyz", "/livez"]}
    return {
        "exempt": _schema(1, "exempt", None, masters),
        "probes": _schema(2, "exempt", None, everyone, {"nonResourceRules": [health]}),
        "system-leader-election": _schema(
            100, "leader-election", "ByUser", manager + scheduler + own, electing
        ),
        "system-node-high": _schema(400, "node-high", "ByUser", nodes, reporting),
        "system-nodes": _schema(500, "system", "ByUser", nodes),
        "kube-controller-manager": _schema(800, "workload-high", "ByNamespace", manager),
        "kube-scheduler": _schema(800, "workload-high", "ByNamespace", scheduler),
        "kube-system-service-accounts": _schema(900, "workload-high", "ByNamespace", own),
        "service-accounts": _schema(9000, "workload-low", "ByUser", accounts),
        "global-default": _schema(9900, "global-default", "ByUser", everyone),
        "catch-all": _schema(10000, "catch-all", "ByUser", everyone),
    }


def _subject(kind: str, name: str) -> Object:
    return {"kind": kind, kind.lower(): {"name": name}}


def _resources(group: str, resources: list[str]) -> Object:
    return {"verbs": _ALL, "apiGroups": [group], "resources": resources, "namespaces": _ALL}


def _schema(
    precedence: int,
    level: str,
    distinguisher: str | None,
    subjects: list[Object],
    requests: Object | None = None,
) -> Object:
    requests = requests or {
        "resourceRules": [_resources("*", _ALL) | {"clusterScope": True}],
        "nonResourceRules": [{"verbs": _ALL, "nonResourceURLs": _ALL}],
    }
    spec = {
        "priorityLevelConfiguration": {"name": level},
        "matchingPrecedence": precedence,
        "rules": [{"subjects": subjects} | requests],
    }
    return filled(spec, distinguisherMethod={"type": distinguisher} if distinguisher else None)
