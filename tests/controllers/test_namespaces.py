from tests.support.objects import condition, config_map, deployment
from tests.support.waiting import eventually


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
