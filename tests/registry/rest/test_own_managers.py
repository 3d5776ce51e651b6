"""The `managedFields` of what the API server and the controllers write themselves."""

import pytest

from tests.support.identities import RBAC, rule
from tests.support.objects import named
from tests.support.quotas import impose
from tests.support.waiting import eventually

INITIAL = [
    "/api/v1/namespaces/kube-public",
    "/api/v1/namespaces/default/services/kubernetes",
    "/api/v1/namespaces/kube-system/configmaps/kube-apiserver-legacy-service-account-token-tracking",
    f"{RBAC}/clusterroles/view",
    f"{RBAC}/clusterroles/system:aggregate-to-view",
    f"{RBAC}/clusterroles/cluster-admin",
    f"{RBAC}/clusterrolebindings/cluster-admin",
    f"{RBAC}/clusterrolebindings/system:node",
    f"{RBAC}/namespaces/kube-system/roles/extension-apiserver-authentication-reader",
    "/apis/apiregistration.k8s.io/v1/apiservices/v1.",
    "/apis/apiregistration.k8s.io/v1/apiservices/v1.apps",
    "/apis/networking.k8s.io/v1/ipaddresses/10.96.0.1",
    "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical",
]


def managers(api, path):
    entries = api.get(path).ok()["metadata"].get("managedFields", ())
    return {(e["manager"], e["operation"], e.get("subresource")): e["fieldsV1"] for e in entries}


@pytest.mark.reference
def test_the_first_objects_have_the_managers_that_they_have_in_kubernetes(
    kubeling_api, reference_api
):
    for path in INITIAL:
        eventually(lambda path=path: reference_api.get(path).code == 200)
        eventually(lambda path=path: managers(kubeling_api, path) == managers(reference_api, path))


def test_a_controllers_account_has_no_manager(kubeling_api):
    """The reference has such accounts only with `--use-service-account-credentials`."""
    path = "/api/v1/namespaces/kube-system/serviceaccounts/job-controller"
    assert managers(kubeling_api, path) == {}


def test_an_apply_to_a_first_object_conflicts_with_the_api_server(api):
    path = f"{RBAC}/clusterroles/cluster-admin"
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": []}
    reply = api.patch(path, role | named("cluster-admin"), "apply", fieldManager="a", dryRun="All")
    assert 'conflict with "kube-apiserver"' in reply.body["message"]


def test_the_api_server_owns_the_usage_that_it_charges(api, core):
    def owns_what_it_charged():
        """A count by the controller may overtake a charge, and take the field."""
        api.post(f"{core}/secrets", {"metadata": {"generateName": "a"}}).ok()
        owned = managers(api, f"{core}/resourcequotas/limits")
        return owned.get(("kube-apiserver", "Update", "status")) == used_secrets

    used_secrets = {"f:status": {"f:used": {"f:secrets": {}}}}
    impose(api, core, {"secrets": "1M"})
    eventually(owns_what_it_charged)


def test_the_rules_of_an_aggregated_role_are_applied(api, unique, request):
    roles, rules = f"{RBAC}/clusterroles", [rule("get", "pods")]
    gathers = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {unique: ""}}]}}
    request.addfinalizer(lambda: api.delete(f"{roles}/{unique}"))
    api.post(roles, named(unique) | gathers | {"rules": [rule("get", "secrets")]}).ok()
    api.post(roles, named(f"{unique}-part", labels={unique: ""}) | {"rules": rules}).ok()
    eventually(lambda: api.get(f"{roles}/{unique}").ok()["rules"] == rules)
    applier = ("clusterrole-aggregation-controller", "Apply", None)
    assert managers(api, f"{roles}/{unique}")[applier] == {"f:rules": {}}
    api.delete(f"{roles}/{unique}-part").ok()
    eventually(lambda: not api.get(f"{roles}/{unique}").ok()["rules"])


def test_the_status_of_a_policy_is_applied(api, unique, request):
    policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
    matched = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
    spec = {
        "matchConstraints": {"resourceRules": [matched | {"operations": ["CREATE"]}]},
        "validations": [{"expression": "true"}],
    }
    api.post(policies, named(unique) | {"spec": spec}).ok()
    request.addfinalizer(lambda: api.delete(f"{policies}/{unique}"))
    applier = ("validatingadmissionpolicy-status", "Apply", "status")
    fields = eventually(lambda: managers(api, f"{policies}/{unique}").get(applier))
    assert fields == {"f:status": {"f:observedGeneration": {}, "f:typeChecking": {}}}
