"""Who the components are. `tests/conftest.py` holds each of their requests against its role."""

import pytest

from kubeling import ApiError, Cluster, NodeGroup
from kubeling.client.identity import controller_identity
from kubeling.machinery.resources import SECRETS
from tests.support.objects import deployment, named, names, pod

CONTROLLERS = "system:serviceaccount:kube-system:"


def only(user, operation, resource):
    """A policy that lets nobody else make such a request."""
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", **named(resource.replace("/", "-"))}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation]}
    spec = {"matchConstraints": {"resourceRules": [rule | {"resources": [resource]}]}}
    spec["validations"] = [{"expression": f"request.userInfo.{user}"}]
    binding = {"policyName": kind["metadata"]["name"], "validationActions": ["Deny"]}
    return [
        kind | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        kind | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


def test_a_policy_can_tell_the_components_apart(cluster):
    own_node = "username == 'system:node:' + object.spec.nodeName"
    cluster.apply(only(f"username == '{CONTROLLERS}replicaset-controller'", "CREATE", "pods"))
    cluster.apply(only("username == 'system:kube-scheduler'", "CREATE", "pods/binding"))
    cluster.apply(only(own_node, "UPDATE", "pods/status"))
    cluster.apply(only("groups.exists(g, g == 'system:serviceaccounts')", "CREATE", "configmaps"))
    cluster.apply(
        [deployment("web", replicas=3), {"apiVersion": "v1", "kind": "Namespace", **named("new")}]
    )
    cluster.wait_for("deployment", "web", "Available")
    cluster.wait_for("configmap", "kube-root-ca.crt", namespace="new")
    with pytest.raises(ApiError, match="failed expression"):
        cluster.apply(pod("by-hand"))


def test_a_node_group_may_have_labels_that_no_kubelet_could_give_itself():
    labels = {"node-role.kubernetes.io/worker": "", "node-restriction.kubernetes.io/pci": "true"}
    with Cluster(nodes=NodeGroup(labels=labels)) as cluster:
        cluster.add_nodes(NodeGroup(labels=labels))
        for name in ("node-1", "node-2"):
            assert (
                cluster.wait_for("node", name, "Ready")["metadata"]["labels"].items()
                >= labels.items()
            )


def test_a_request_beyond_a_role_would_fail_a_test(cluster, components_keep_to_their_roles):
    client = cluster._assembly.client.acting_as(controller_identity("replicaset-controller"))
    cluster._thread.call(client.list(SECRETS, "default"))
    assert 'cannot list resource "secrets"' in components_keep_to_their_roles.pop()


def test_the_schedulers_events_are_of_the_newer_kind(cluster):
    cluster.apply(pod("p", nodeSelector={"disk": "none"}))
    cluster.settle()
    cluster.patch("node", "node-2", {"metadata": {"labels": {"disk": "none"}}})
    cluster.settle()
    events = cluster.list("events.events.k8s.io", fields="reportingController=default-scheduler")
    assert [(each["reason"], each["action"], each["regarding"]["name"]) for each in events] == [
        ("FailedScheduling", "Scheduling", "p"),
        ("Scheduled", "Binding", "p"),
    ]
    assert all(each["eventTime"] and "deprecatedCount" not in each for each in events)


def test_the_controllers_have_accounts_unless_they_are_disabled(cluster):
    accounts = names(cluster.list("serviceaccounts", namespace="kube-system"))
    assert len(accounts) == 35  # with `default`, as many as kube-controller-manager 1.34 makes
    assert {"replicaset-controller", "generic-garbage-collector"} <= set(accounts)
    with Cluster(nodes=0, disable=["controllers"]) as bare:
        assert bare.list("serviceaccounts", namespace="kube-system") == []
