from tests.support.objects import named


def role(name, label, gathers=None):
    rules = [{"apiGroups": ["example.com"], "resources": [name], "verbs": ["get"]}]
    body = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
    if gathers:
        body["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {"ring": gathers}}]}
    return body | named(name, labels={"ring": label})


def test_roles_that_gather_from_each_other_in_a_ring_settle(cluster):
    ring = [role("a", "1", gathers="2"), role("b", "2", gathers="3"), role("c", "3", gathers="1")]
    cluster.apply([*ring, role("x", "1"), role("y", "2")])
    cluster.settle()
    for name in "abc":
        rules = cluster.get("clusterroles", name)["rules"]
        assert sorted(rule["resources"] for rule in rules) == [["x"], ["y"]]
