"""Which FlowSchema and priority level a request gets, on Kubeling and on Kubernetes."""

import contextlib

import pytest

from tests.support.identities import acting_as
from tests.support.objects import named
from tests.support.waiting import eventually

GROUP = "/apis/flowcontrol.apiserver.k8s.io/v1"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/any"
PODS = "/api/v1/pods?limit=1"
ACCOUNT = "system:serviceaccount:"


def classified(api, reply):
    """The names that the reply's headers stand for."""
    return tuple(
        next(
            (
                each["metadata"]["name"]
                for each in api.items(f"{GROUP}/{plural}")
                if each["metadata"]["uid"] == reply.headers[f"X-Kubernetes-PF-{header}-UID"]
            ),
            None,
        )
        for plural, header in (
            ("flowschemas", "FlowSchema"),
            ("prioritylevelconfigurations", "PriorityLevel"),
        )
    )


@pytest.mark.parametrize(
    ("user", "group", "path", "schema", "level"),
    [
        ("jane", "system:masters", PODS, "exempt", "exempt"),
        ("jane", None, "/healthz/ping", "probes", "exempt"),
        ("jane", None, PODS, "global-default", "global-default"),
        ("system:anonymous", None, "/version", "global-default", "global-default"),
        ("system:kube-scheduler", None, LEASE, "system-leader-election", "leader-election"),
        ("system:kube-scheduler", None, PODS, "kube-scheduler", "workload-high"),
        (f"{ACCOUNT}kube-system:a", None, LEASE, "system-leader-election", "leader-election"),
        (f"{ACCOUNT}kube-system:a", None, PODS, "kube-system-service-accounts", "workload-high"),
        (f"{ACCOUNT}shop:a", None, LEASE, "service-accounts", "workload-low"),
        ("system:node:a", "system:nodes", "/api/v1/nodes/a", "system-node-high", "node-high"),
        ("system:node:a", "system:nodes", PODS, "system-nodes", "system"),
    ],
)
def test_the_default_schemas(api, user, group, path, schema, level):
    assert classified(api, acting_as(api, user, group).get(path)) == (schema, level)


def test_a_new_schema_takes_what_it_covers_once_its_level_exists(api, unique):
    rule = {
        "subjects": [{"kind": "User", "user": {"name": unique}}],
        "resourceRules": [
            {"verbs": ["get"], "apiGroups": [""], "resources": ["pods/status"], "namespaces": ["a"]}
        ],
        "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["/openapi/*"]}],
    }
    schema = {"priorityLevelConfiguration": {"name": unique}, "rules": [rule]}
    level = {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}}

    def is_taken(path):
        return classified(api, acting_as(api, unique).get(path)) == (unique, unique)

    with contextlib.ExitStack() as cleanup:
        for plural, spec in (("flowschemas", schema), ("prioritylevelconfigurations", level)):
            assert not is_taken("/openapi/none")
            api.post(f"{GROUP}/{plural}", named(unique) | {"spec": spec}).ok()
            cleanup.callback(api.delete, f"{GROUP}/{plural}/{unique}")
        eventually(lambda: is_taken("/openapi/none"))
        assert is_taken("/api/v1/namespaces/a/pods/p/status")
        assert not is_taken("/api/v1/namespaces/b/pods/p/status")
        assert not is_taken("/api/v1/namespaces/a/pods/p")
        assert not is_taken("/version")


def test_defaults_come_back_after_a_minute_unless_an_edit_opts_out(cluster):
    def precedence(name):
        return cluster.get("flowschemas", name)["spec"]["matchingPrecedence"]

    edit = {"spec": {"matchingPrecedence": 7}}
    opt_out = {"metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}}}
    cluster.patch("flowschemas", "probes", edit)
    cluster.patch("flowschemas", "system-nodes", edit | opt_out)
    cluster.delete("flowschemas", "catch-all")
    cluster.advance(seconds=59)
    assert precedence("probes") == 7
    cluster.advance(seconds=2)
    assert list(map(precedence, ("probes", "system-nodes", "catch-all"))) == [2, 7, 10000]
