import pytest

from tests.support.objects import container, named, pod
from tests.support.waiting import eventually

TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def admitted(api, core, **spec):
    return api.post(f"{core}/pods", pod("web", **spec), dryRun="All")


def test_every_container_mounts_the_token_unless_it_has_its_own(api, core):
    own = {"name": "own", "mountPath": TOKEN_PATH}
    spec = admitted(
        api,
        core,
        initContainers=[container("first")],
        containers=[container(volumeMounts=[own])],
        volumes=[{"name": "own"}],
    ).ok()["spec"]
    name = spec["volumes"][1]["name"]
    assert name.startswith("kube-api-access-")
    assert spec["initContainers"][0]["volumeMounts"] == [own | {"name": name, "readOnly": True}]
    assert spec["containers"][0]["volumeMounts"] == [own]


@pytest.mark.parametrize(("wish", "mounted"), [(None, False), (True, True), (False, False)])
def test_a_pod_takes_from_its_account_what_it_does_not_say_itself(api, core, wish, mounted):
    account = {"automountServiceAccountToken": False, "imagePullSecrets": [{"name": "registry"}]}
    api.post(f"{core}/serviceaccounts", named("ci") | account).ok()
    spec = admitted(api, core, serviceAccountName="ci", automountServiceAccountToken=wish).ok()[
        "spec"
    ]
    assert ("volumes" in spec, spec["imagePullSecrets"]) == (mounted, account["imagePullSecrets"])


def test_a_pod_of_an_account_that_does_not_exist_is_forbidden(api, core, namespace):
    assert admitted(api, core, serviceAccountName="ci").body["message"] == (
        f'pods "web" is forbidden: error looking up service account {namespace}/ci: serviceaccount '
        '"ci" not found'
    )


def test_an_account_may_confine_its_pods_to_the_secrets_that_it_lists(api, core):
    enforcing = named("ci", annotations={"kubernetes.io/enforce-mountable-secrets": "true"})
    api.post(f"{core}/serviceaccounts", enforcing | {"secrets": [{"name": "listed"}]}).ok()

    def using(secret):
        containers = [container(envFrom=[{"secretRef": {"name": secret}}])]
        return admitted(api, core, serviceAccountName="ci", containers=containers)

    assert using("listed").code == 201
    assert using("other").body["message"] == (
        'pods "web" is forbidden: container main with envFrom referencing '
        'secret.secretName="other" is not allowed because service account ci does not reference '
        "that secret"
    )


def test_the_root_certificate_is_published_and_repaired(api, core):
    path = f"{core}/configmaps/kube-root-ca.crt"
    data = eventually(lambda: api.get(path).ok()["data"])
    published = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
    assert data == {"ca.crt": api.get(published).ok()["data"]["client-ca-file"]}
    api.patch(path, {"data": {"ca.crt": "other"}}).ok()
    eventually(lambda: api.get(path).ok()["data"] == data)
    api.delete(path).ok()
    eventually(lambda: api.get(path).ok()["data"] == data)


def test_a_pod_may_follow_its_namespace_at_once(cluster):
    web = pod("web") | named("web", namespace="new")
    cluster.apply([{"apiVersion": "v1", "kind": "Namespace"} | named("new"), web])
    assert cluster.get("pods", "web", namespace="new")["spec"]["serviceAccountName"] == "default"
