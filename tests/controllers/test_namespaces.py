from tests.support.objects import condition, config_map, deployment, named, names, pod
from tests.support.waiting import eventually
from tests.support.webhook import Webhook


def test_the_default_service_account_comes_back(api, core):
    api.delete(f"{core}/serviceaccounts/default").ok()
    eventually(lambda: api.get(f"{core}/serviceaccounts/default").code == 200)


def test_a_namespace_goes_only_after_all_that_is_in_it(api, core, apps):
    api.post(f"{apps}/deployments", deployment("web", replicas=2)).ok()
    api.post(f"{core}/configmaps", config_map("held", finalizers=["example.com/hold"])).ok()
    assert api.delete(core).ok()["status"]["phase"] == "Terminating"
    eventually(
        lambda: (
            "example.com/hold in 1"
            in condition(api.get(core).ok(), "NamespaceFinalizersRemaining").get("message", "")
        )
    )
    assert api.items(f"{apps}/deployments") == api.items(f"{core}/pods") == []
    assert api.post(f"{core}/configmaps", config_map("late")).code == 403
    api.patch(f"{core}/configmaps/held", {"metadata": {"finalizers": None}}).ok()
    eventually(lambda: api.get(core).code == 404)


def test_pods_go_before_all_else(api, core):
    held = pod("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    api.post(f"{core}/pods", held).ok()
    api.post(f"{core}/configmaps", config_map("needed")).ok()
    api.delete(core).ok()
    found = eventually(lambda: condition(api.get(core).ok(), "NamespaceDeletionContentFailure"))
    assert found["status"] == "False"
    assert "deletionTimestamp" in api.get(f"{core}/pods/held").ok()["metadata"]
    assert "deletionTimestamp" not in api.get(f"{core}/configmaps/needed").ok()["metadata"]
    api.patch(f"{core}/pods/held", {"metadata": {"finalizers": None}}).ok()


def test_a_refused_deletion_is_reported_and_holds_up_no_other_kind(cluster):
    refusal = {"allowed": False, "status": {"message": "not now"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    hook = {"name": "keep.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    kind = {"apiVersion": "admissionregistration.k8s.io/v1"}
    kind |= {"kind": "ValidatingWebhookConfiguration"} | named("keep")
    with Webhook() as server:
        hook |= {"clientConfig": server.serve(lambda _: refusal)}
        cluster.apply(kind | {"webhooks": [hook | {"rules": [rule | {"operations": ["DELETE"]}]}]})
        cluster.apply({"apiVersion": "v1", "kind": "Namespace"} | named("team"))
        cluster.settle()
        cluster.delete("namespaces", "team")
        cluster.advance(1)
        failure = condition(cluster.get("namespaces", "team"), "NamespaceDeletionContentFailure")
        assert (failure["reason"], failure["message"][-7:]) == ("ContentDeletionFailed", "not now")
        assert cluster.list("serviceaccounts", namespace="team") == []
        assert len(server.reviews) < 20
    cluster.delete("validatingwebhookconfigurations", "keep")
    cluster.advance(minutes=1)
    assert "team" not in names(cluster.list("namespaces"))


def test_the_namespace_of_leases_comes_back(cluster):
    cluster.delete("namespaces", "kube-node-lease")
    cluster.advance(minutes=1)
    assert names(cluster.list("leases", namespace="kube-node-lease")) == names(
        cluster.list("nodes")
    )


def test_what_a_forced_deletion_leaves_behind_cannot_be_updated(api, core, namespace):
    path, release = f"{core}/configmaps/a", {"metadata": {"finalizers": None}}
    api.post(f"{core}/configmaps", config_map("a", finalizers=["example.com/hold"])).ok()
    api.delete(core).ok()

    def is_forced_out():
        if (found := api.get(core)).code == 200:
            api.put(f"{core}/finalize", found.body | {"spec": {}})
        return api.patch(path, {}).code == 404

    eventually(is_forced_out)
    assert api.patch(path, release).body["message"] == f'namespaces "{namespace}" not found'
    assert api.delete(path).code == 200
    api.post("/api/v1/namespaces", named(namespace)).ok()
    eventually(lambda: api.patch(path, release).code == 200)
