import contextlib

import pytest

from tests.support import identities
from tests.support.api import Api
from tests.support.identities import RBAC, acting_as, binding, rule, verdict
from tests.support.objects import config_map, named
from tests.support.waiting import eventually

GROUP = "rbac.authorization.k8s.io"


@pytest.mark.reference
@pytest.mark.parametrize("plural", ["clusterroles", "clusterrolebindings", "roles", "rolebindings"])
def test_the_default_policy_is_that_of_kubernetes(kubeling_api, reference_api, plural):
    def defaults(api):
        found = api.items(f"{RBAC}/{plural}", labelSelector="kubernetes.io/bootstrapping")
        kept = ("name", "namespace", "labels", "annotations")
        return [obj | {"metadata": {k: obj["metadata"].get(k) for k in kept}} for obj in found]

    eventually(lambda: defaults(kubeling_api) == defaults(reference_api), 10)


def test_a_start_does_not_rewrite_the_aggregated_roles(cluster):
    cluster.settle()
    roles = {role["metadata"]["name"]: role for role in cluster.list("clusterroles")}
    first_account = cluster.get("serviceaccounts", "default")["metadata"]["resourceVersion"]
    assert max(int(r["metadata"]["resourceVersion"]) for r in roles.values()) < int(first_account)
    assert all(each in roles["admin"]["rules"] for each in roles["view"]["rules"])


def test_a_binding_grants_in_its_namespace_until_it_is_deleted(api, user, namespace, core):
    refusal = user.get(f"{core}/pods")
    assert (refusal.code, refusal.body["message"]) == (
        403,
        f'pods is forbidden: User "{namespace}" cannot list resource "pods" in API group "" in the '
        f'namespace "{namespace}"',
    )
    bindings = f"{RBAC}/namespaces/{namespace}/rolebindings"
    api.post(bindings, binding("look", "view", namespace)).ok()
    eventually(lambda: user.get(f"{core}/pods").code == 200)
    assert verdict(api, namespace, verb="get", resource="pods", namespace=namespace)["reason"] == (
        f'RBAC: allowed by RoleBinding "look/{namespace}" of ClusterRole "view" '
        f'to User "{namespace}"'
    )
    for path in (f"{core}/secrets", "/api/v1/pods", "/api/v1/namespaces/default/pods"):
        assert user.get(path).code == 403
    api.delete(f"{bindings}/look").ok()
    eventually(lambda: user.get(f"{core}/pods").code == 403)


def test_a_subject_that_is_taken_out_of_a_binding_loses_its_rights(api, user, namespace, core):
    bindings = f"{RBAC}/namespaces/{namespace}/rolebindings"
    api.post(bindings, binding("look", "view", namespace)).ok()
    eventually(lambda: user.get(f"{core}/pods").code == 200)
    api.patch(f"{bindings}/look", {"subjects": [{"kind": "ServiceAccount", "name": "ci"}]}).ok()
    eventually(lambda: user.get(f"{core}/pods").code == 403)
    assert acting_as(api, f"system:serviceaccount:{namespace}:ci").get(f"{core}/pods").code == 200
    assert acting_as(api, "system:serviceaccount:default:ci").get(f"{core}/pods").code == 403


def test_rules_match_names_subresources_and_urls(api, user, grant, core, apps):
    api.post(f"{core}/configmaps", config_map("mine")).ok()
    grant(
        rule("get list", "configmaps", resourceNames=["mine"]),
        rule("get", "*/scale", "*"),
        {"verbs": ["get"], "nonResourceURLs": ["/nothing/*"]},
    )
    expected = {
        f"{core}/configmaps/mine": 200,
        f"{core}/configmaps?fieldSelector=metadata.name%3Dmine": 200,
        f"{core}/configmaps": 403,
        f"{core}/configmaps/other": 403,
        f"{apps}/deployments/web/scale": 404,
        f"{apps}/deployments/web": 403,
        "/nothing/here": 404,
        "/nothing": 403,
    }
    assert {path: user.get(path).code for path in expected} == expected


def test_a_binding_to_a_missing_role_is_named_in_the_refusal(api, user, namespace, core):
    bindings = f"{RBAC}/namespaces/{namespace}/rolebindings"
    api.post(bindings, binding("early", "later", namespace, "Role")).ok()
    reason = f'RBAC: role.{GROUP} "later" not found'
    eventually(lambda: user.get(f"{core}/pods").body["message"].endswith(reason))


def test_an_aggregated_role_follows_the_roles_that_it_selects(api, cleanup, unique):
    roles, rules = f"{RBAC}/clusterroles", [rule("get", "pods"), rule("list", "nodes")]
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"joins": unique}}]}
    for obj in (
        named(unique) | {"aggregationRule": selectors, "rules": [rule("*", "secrets")]},
        named(f"{unique}-b", labels={"joins": unique}) | {"rules": rules[::-1]},
        named(f"{unique}-a", labels={"joins": unique}) | {"rules": rules[:1]},
    ):
        api.post(roles, obj).ok()
        cleanup.callback(api.delete, f"{roles}/{obj['metadata']['name']}")
    eventually(lambda: api.get(f"{roles}/{unique}").ok()["rules"] == rules)
    api.patch(f"{roles}/{unique}-b", {"metadata": {"labels": None}}).ok()
    eventually(lambda: api.get(f"{roles}/{unique}").ok()["rules"] == rules[:1])


def test_a_role_may_grant_only_what_its_author_holds(user, grant, namespace):
    roles = f"{RBAC}/namespaces/{namespace}/roles"
    grant(rule("create patch", "roles", GROUP), rule("get", "pods"), namespace=namespace)
    user.post(roles, named("a") | {"rules": [rule("get", "pods", resourceNames=["web"])]}).ok()
    wider = {"rules": [rule("get list watch", "pods"), rule("get", "secrets", resourceNames=["x"])]}
    assert user.patch(f"{roles}/a", wider).body["message"] == (
        f'roles.{GROUP} "a" is forbidden: user "{namespace}" (groups=["system:authenticated"]) is '
        "attempting to grant RBAC permissions not currently held:\n"
        '{APIGroups:[""], Resources:["pods"], Verbs:["list" "watch"]}\n'
        '{APIGroups:[""], Resources:["secrets"], ResourceNames:["x"], Verbs:["get"]}'
    )
    assert user.post(roles, named("b") | {"rules": [rule("get", "*")]}).code == 403
    applied = {"apiVersion": f"{GROUP}/v1", "kind": "Role"} | named("c") | wider
    assert user.patch(f"{roles}/c", applied, "apply", fieldManager="me").code == 403
    grant(rule("escalate", "roles", GROUP), namespace=namespace)
    assert user.patch(f"{roles}/a", wider).ok()["rules"] == wider["rules"]


def test_binding_takes_the_rights_of_the_role_or_the_right_to_bind_it(user, grant, namespace):
    bindings = f"{RBAC}/namespaces/{namespace}/rolebindings"
    grant(rule("create", "rolebindings", GROUP), namespace=namespace)
    assert user.post(bindings, binding("a", "view", "friend")).code == 403
    missing = user.post(bindings, binding("a", "absent", "friend"))
    assert (missing.code, missing.body["message"]) == (
        404,
        f'rolebindings.{GROUP} "absent" not found',
    )
    grant(rule("bind", "clusterroles", GROUP, resourceNames=["view"]), namespace=namespace)
    assert user.post(bindings, binding("a", "view", "friend")).code == 201
    assert user.post(bindings, binding("b", "edit", "friend")).code == 403


def test_an_escalation_is_refused_before_its_other_faults(user, grant, namespace):
    roles = f"{RBAC}/namespaces/{namespace}/roles"
    grant(rule("create", "roles", GROUP), namespace=namespace)
    no_verbs = {"apiGroups": [""], "resources": ["pods"]}
    assert user.post(roles, named("a") | {"rules": [no_verbs, rule("get", "secrets")]}).code == 403
    assert user.post(roles, named("a") | {"rules": [no_verbs]}).fields == {"rules[0].verbs"}


def test_only_an_administrator_may_aggregate(user, grant, unique):
    grant(rule("create", "clusterroles", GROUP))
    everything = {"aggregationRule": {"clusterRoleSelectors": [{}]}}
    refusal = user.post(f"{RBAC}/clusterroles", named(unique) | everything, dryRun="All")
    assert refusal.body["message"].endswith("cluster-admin privileges to use the aggregationRule")


def test_kubectl_tells_a_user_who_they_are_and_what_they_can_do(kubectl, grant, namespace):
    grant(rule("list", "pods"), namespace=namespace)
    as_user = f"--as={namespace}"
    assert kubectl("auth", "can-i", "list", "pods", as_user).stdout.strip() == "yes"
    rows = [
        line.split() for line in kubectl("auth", "can-i", "--list", as_user).stdout.splitlines()
    ]
    assert ["pods", "[]", "[]", "[list]"] in rows
    assert ["[/healthz]", "[]", "[get]"] in rows
    assert namespace in kubectl("auth", "whoami", as_user).stdout


def test_a_local_review_answers_for_its_namespace_alone(api, grant, namespace):
    grant(rule("get", "pods"), namespace=namespace)
    path = f"/apis/authorization.k8s.io/v1/namespaces/{namespace}/localsubjectaccessreviews"

    def review(where):
        asked = {"verb": "get", "resource": "pods", "namespace": where}
        return api.post(path, {"spec": {"user": namespace, "resourceAttributes": asked}})

    assert review(namespace).ok()["status"]["allowed"]
    assert review("default").fields == {"spec.resourceAttributes.namespace"}


def test_bindings_are_listed_with_their_role_and_subjects(api, kubectl, namespace):
    subjects = [{"kind": kind, "name": "a"} for kind in ("User", "Group", "ServiceAccount")]
    subjects[2]["namespace"] = "ci"
    look = binding("look", "view", "") | {"subjects": subjects}
    api.post(f"{RBAC}/namespaces/{namespace}/rolebindings", look).ok()
    head, row = map(str.split, kubectl("get", "rolebindings", "-owide").stdout.splitlines())
    assert head == ["NAME", "ROLE", "AGE", "USERS", "GROUPS", "SERVICEACCOUNTS"]
    assert row[:2] + row[3:] == ["look", "ClusterRole/view", "a", "a", "ci/a"]


def test_a_fork_has_its_own_bindings(cluster):
    def allowed(of):
        with contextlib.closing(Api(of.kubeconfig)) as api:
            return verdict(api, "jane", verb="get", resource="pods")["allowed"]

    assert not allowed(cluster)
    with cluster.fork() as copy:
        kind = {"apiVersion": f"{GROUP}/v1", "kind": "ClusterRoleBinding"}
        copy.apply(kind | binding("look", "view", "jane"))
        assert (allowed(copy), allowed(cluster)) == (True, False)


def test_a_role_too_vast_to_compare_is_refused(kubeling_api, cleanup, unique):
    identities.grant(kubeling_api, cleanup, unique, rule("create", "clusterroles", GROUP))
    words = [f"w{number}" for number in range(1000)]
    vast = named(unique) | {"rules": [dict.fromkeys(("verbs", "apiGroups", "resources"), words)]}
    refusal = acting_as(kubeling_api, unique).post(f"{RBAC}/clusterroles", vast)
    assert (refusal.code, "too many to compare" in refusal.text) == (403, True)
