import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeling.pki.authority import Authority
from kubeling.registry.aggregator import client as extension_client
from tests.support import wire
from tests.support.api import Api
from tests.support.custom import DEFINITIONS, definition
from tests.support.extension import Echo
from tests.support.objects import condition, config_map, deployment, named, names, owned_by
from tests.support.waiting import eventually

API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
SERVICES = "/api/v1/namespaces/default/services"
AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
GROUP = "things.example.com"
THINGS = f"/apis/{GROUP}/v1/things"


def api_service(group=GROUP, **spec):
    defaults = {"group": group, "version": "v1", "groupPriorityMinimum": 9, "versionPriority": 9}
    return named(f"v1.{group}") | {"spec": defaults | spec}


def availability(api, group=GROUP):
    return condition(api.get(f"{API_SERVICES}/v1.{group}").ok(), "Available").get("reason")


def discovered(api):
    groups = api.get("/apis", headers=AGGREGATED).ok()["items"]
    return next(group["versions"][0] for group in groups if group["metadata"]["name"] == GROUP)


@pytest.fixture
def own(cluster):
    """A broken APIService would trouble every other test of a shared server."""
    return Api(cluster.kubeconfig)


@pytest.fixture
def extension(cluster, own):
    authority = Authority.create()
    published = own.get(
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
    )
    client_ca = published.ok()["data"]["requestheader-client-ca-file"]
    with Echo(authority.issue_server("things", ["things.default.svc"]).pem, client_ca) as server:
        spec = {"type": "ExternalName", "externalName": "localhost"}
        own.post(SERVICES, named("things") | {"spec": spec}).ok()
        service = {"namespace": "default", "name": "things", "port": server.port}
        bundle = base64.b64encode(authority.credential.certificate).decode()
        own.post(API_SERVICES, api_service(service=service, caBundle=bundle)).ok()
        cluster.settle()
        yield server


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ({"version": "v2"}, {"metadata.name"}),
        ({"groupPriorityMinimum": 20001}, {"spec.groupPriorityMinimum"}),
        ({"caBundle": "YQ=="}, {"spec.caBundle"}),
        ({"service": {"name": "a", "port": 0}}, {"spec.service.namespace", "spec.service.port"}),
    ],
)
def test_an_invalid_api_service_is_refused(api, spec, fields):
    assert api.post(API_SERVICES, api_service(**spec), dryRun="All").fields == fields


def test_each_served_group_has_a_local_api_service(api, unique):
    group = f"{unique}.example.com"
    api.post(DEFINITIONS, definition(group, plural="things")).ok()
    eventually(lambda: availability(api, group) == availability(api, "apps") == "Local")
    api.delete(f"{DEFINITIONS}/things.{group}").ok()
    eventually(lambda: api.get(f"{API_SERVICES}/v1.{group}").code == 404)


def test_a_request_is_passed_on_in_the_name_of_its_user(own, extension):
    acting = {"Impersonate-User": "ann", "Impersonate-Group": "system:masters"}
    acting |= {
        "Impersonate-Extra-a%2Fb": "c",
        "X-Remote-User": "eve",
        "Authorization": "Basic eA==",
    }
    seen = own.post(f"{THINGS}?a=b%20c", b"sent", headers=acting).ok()
    assert (seen["request"], seen["body"]) == (f"POST {THINGS}?a=b%20c", "sent")
    assert seen["client"] == "front-proxy-client"
    prefixes = ("x-remote", "impersonate", "authorization")
    assert {
        name: value for name, value in seen["headers"].items() if name.startswith(prefixes)
    } == {
        "x-remote-user": ["ann"],
        "x-remote-group": ["system:masters", "system:authenticated"],
        "x-remote-extra-a%2fb": ["c"],
    }


def test_the_extension_server_is_told_the_audit_id(own, extension):
    reply = own.get(THINGS)
    assert reply.ok()["headers"]["audit-id"] == [reply.headers["Audit-Id"]]


def test_what_is_not_authorized_is_not_passed_on(own, extension):
    assert own.get(THINGS, headers={"Impersonate-User": "ann"}).code == 403
    assert own.get(f"{THINGS}/a/b/%2E%2E%2Fc").code == 400


def test_a_reply_is_streamed(own, extension):
    with own.watch(THINGS) as events:
        assert next(events) == {"type": "ADDED"}


def test_an_upgrade_is_passed_on_with_the_bytes_that_came_early(own, extension):
    with wire.connect(own) as connection:
        request = wire.head("GET", f"{THINGS}/a/exec", Connection="Upgrade", Upgrade="shout")
        connection.sendall(request + b"early\n")
        assert wire.read_until(connection, b"EARLY\n").startswith(b"HTTP/1.1 101")


def test_discovery_has_the_extension_while_it_answers(cluster, own, extension):
    assert own.get(f"/apis/{GROUP}/v1").ok()["resources"][0]["name"] == "things"
    version = discovered(own)
    assert (version["freshness"], version["resources"][0]["resource"]) == ("Current", "things")
    extension.__exit__()
    assert own.get(THINGS).code == 503
    cluster.advance(seconds=31)
    assert (availability(own), discovered(own)["freshness"]) == ("FailedDiscoveryCheck", "Stale")


def gadget(name, namespace="default", **metadata):
    identity = {"uid": name, "namespace": namespace, "resourceVersion": "1"}
    return {"apiVersion": f"{GROUP}/v1", "kind": "Gadget"} | named(name, **identity, **metadata)


def store(cluster, extension, *gadgets):
    """The server's watches give nothing but nonsense."""
    kind = {"name": "gadgets", "kind": "Gadget", "namespaced": True}
    root, verbs = f"/apis/{GROUP}/v1", ["delete", "get", "list", "watch"]
    extension.canned[root] = {"resources": [kind | {"verbs": verbs}]}
    listed = {"metadata": {"resourceVersion": "1"}, "items": gadgets}
    extension.canned[f"{root}/gadgets?limit=500"] = listed
    for each in gadgets:
        path = "{root}/namespaces/{namespace}/gadgets/{name}".format(root=root, **each["metadata"])
        extension.canned[path] = each
    cluster.advance(minutes=1)


def test_an_extension_s_objects_are_collected_like_any_others(cluster, extension):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace"} | named("old"))
    (owner,) = cluster.apply(config_map("owner"))
    living = gadget("living")
    former = owned_by(living) | {"uid": "former"}
    cluster.apply(config_map("kept", ownerReferences=[owned_by(living)]))
    cluster.apply(config_map("lost", ownerReferences=[former]))
    owned = gadget("owned", ownerReferences=[owned_by(owner)])
    store(cluster, extension, living, owned, gadget("inside", "old"))
    assert names(cluster.list("configmaps")) == ["kept", "kube-root-ca.crt", "owner"]
    assert extension.deleted == []
    cluster.delete("configmaps", "owner")
    cluster.delete("namespaces", "old")
    cluster.settle()
    assert {path.rpartition("/")[2] for path in extension.deleted} == {"owned", "inside"}
    extension.__exit__()
    cluster.advance(minutes=2)
    assert "kept" in names(cluster.list("configmaps"))


def test_a_dead_server_holds_up_a_namespace_until_its_api_service_goes(cluster, own):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace"} | named("old"))
    cluster.apply(config_map("inside", namespace="old"))
    service = {"namespace": "default", "name": "nowhere"}
    own.post(API_SERVICES, api_service(service=service, insecureSkipTLSVerify=True)).ok()
    cluster.delete("namespace", "old")
    cluster.advance(hours=1)
    failure = condition(cluster.get("namespace", "old"), "NamespaceDeletionDiscoveryFailure")
    assert (failure["status"], failure["reason"], failure["message"]) == (
        "True",
        "DiscoveryFailed",
        "Discovery failed for some groups, 1 failing: unable to retrieve the complete list of "
        f"server APIs: {GROUP}/v1: stale GroupVersion discovery: {GROUP}/v1",
    )
    assert cluster.list("configmaps", namespace="old") == []
    cluster.delete("apiservice", f"v1.{GROUP}")
    cluster.wait_for("namespace", "old", "deleted", timeout=0)


def test_an_autoscaler_scales_an_extension_s_object(cluster, extension):
    store(cluster, extension, target := gadget("a"))
    scale = {"metadata": target["metadata"], "spec": {"replicas": 1}}
    extension.canned[path := f"/apis/{GROUP}/v1/namespaces/default/gadgets/a/scale"] = scale
    extension.canned[f"{path}?fieldManager=kube-controller-manager"] = scale
    reference = {"apiVersion": f"{GROUP}/v1", "kind": "Gadget", "name": "a"}
    spec = {"scaleTargetRef": reference, "minReplicas": 2, "maxReplicas": 3}
    type_meta = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    cluster.apply(type_meta | named("a") | {"spec": spec})
    cluster.settle()
    assert condition(cluster.get("hpa", "a"), "AbleToScale")["reason"] == "SucceededRescale"


def test_an_extension_that_lists_nonsense_holds_up_nobody(cluster, extension):
    store(cluster, extension, gadget("broken", ownerReferences="nobody"))
    cluster.apply(config_map("lost", ownerReferences=[owned_by(config_map("gone", uid="1"))]))
    cluster.settle()
    assert "lost" not in names(cluster.list("configmaps"))


def test_a_list_that_never_ends_holds_up_no_first_deployment(cluster, own, extension, monkeypatch):
    monkeypatch.setattr(extension_client, "_FIRST_LIST_SECONDS", 600)
    endless = {"name": "stream", "kind": "Stream", "namespaced": True}
    verbs = ["delete", "get", "list", "watch"]
    extension.canned[f"/apis/{GROUP}/v1"] = {"resources": [endless | {"verbs": verbs}]}
    quota = named("waits-for-all-lists") | {"spec": {"hard": {"secrets": "1"}}}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(cluster.advance, minutes=1)
        try:
            eventually(lambda: any("/stream" in path for path in extension.paths))
            own.post("/api/v1/namespaces/kube-public/resourcequotas", quota).ok()
            own.post("/apis/apps/v1/namespaces/default/deployments", deployment("web")).ok()
            eventually(lambda: own.items("/api/v1/namespaces/default/pods"), 20)
        finally:
            extension.released.set()


def test_a_server_with_another_certificate_is_not_trusted(cluster, own, extension):
    bundle = base64.b64encode(Authority.create().credential.certificate).decode()
    own.patch(f"{API_SERVICES}/v1.{GROUP}", {"spec": {"caBundle": bundle}}).ok()
    cluster.settle()
    assert (availability(own), own.get(THINGS).code) == ("FailedDiscoveryCheck", 503)


def test_the_condition_says_what_is_missing(cluster, own):
    def after(reply):
        reply.ok()
        cluster.settle()
        return availability(own)

    remote = api_service(service={"namespace": "default", "name": "things"})
    on_port = [{"spec": {"ports": [{"port": port}]}} for port in (80, 443)]
    assert after(own.post(API_SERVICES, remote)) == "ServiceNotFound"
    assert after(own.post(SERVICES, named("things") | on_port[0])) == "ServicePortError"
    assert after(own.patch(f"{SERVICES}/things", on_port[1])) == "MissingEndpoints"
    assert own.get(THINGS).code == 503
