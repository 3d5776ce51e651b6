import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tests.support.admission import ALLOW, GROUP, MARK, marked, patching, rule
from tests.support.objects import config_map, container, deployment, named, pod
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

FAILED = 'Internal error occurred: failed calling webhook "0.example.com": '


def obedient(request):
    """Answers as the object's own data tells it to."""
    data = request["object"]["data"]
    return (
        (int(data["code"]), data["raw"].encode()) if "raw" in data else json.loads(data["answer"])
    )


def adding(key):
    return lambda _: patching({"op": "add", "path": f"/data/{key}", "value": "set"})


def test_the_path_of_a_url_is_cleaned(api, core, configure, webhook):
    """controller-runtime's envtest writes every webhook's URL with two slashes."""
    config = webhook.serve(adding("a"))
    config["url"] = config["url"].replace("/hook", "//old/..//hook") + "/"
    configure.webhooks("mutating", {"clientConfig": config})
    assert api.post(f"{core}/configmaps", marked(b="1")).ok()["data"] == {"a": "set", "b": "1"}


def test_a_review_describes_each_operation(api, core, namespace, configure, webhook):
    configure.webhooks("validating", {"clientConfig": webhook.serve(lambda _: ALLOW)})
    created = api.post(f"{core}/configmaps", marked(a="1")).ok()
    api.patch(f"{core}/configmaps/probe", {"data": {"a": "2"}}, dryRun="All").ok()
    api.delete(f"{core}/configmaps/probe", {"propagationPolicy": "Background"}).ok()
    api.post(f"{core}/configmaps", config_map("unselected")).ok()

    create, update, delete = (review["request"] for review in webhook.reviews)
    kind = {"group": "", "version": "v1", "kind": "ConfigMap"}
    resource = {"group": "", "version": "v1", "resource": "configmaps"}
    assert create.pop("object")["metadata"]["uid"] == created["metadata"]["uid"]
    assert "system:masters" in create.pop("userInfo")["groups"]
    assert create.pop("uid") != update["uid"]
    assert create == {
        "kind": kind,
        "requestKind": kind,
        "resource": resource,
        "requestResource": resource,
        "name": "probe",
        "namespace": namespace,
        "operation": "CREATE",
        "oldObject": None,
        "dryRun": False,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    }
    assert (update["oldObject"]["data"], update["object"]["data"]) == ({"a": "1"}, {"a": "2"})
    assert (update["dryRun"], update["options"]["dryRun"]) == (True, ["All"])
    assert (delete["object"], delete["oldObject"]["data"]) == (None, {"a": "1"})
    assert delete["options"]["propagationPolicy"] == "Background"


def test_a_denial_carries_the_webhooks_status_and_warnings(api, core, configure, webhook):
    configure.webhooks("validating", {"clientConfig": webhook.serve(obedient)})
    denied = 'admission webhook "0.example.com" denied the request'
    for status, code, ending in (
        (None, 400, " without explanation"),
        ({"code": 403, "reason": "Forbidden", "message": "no"}, 403, ": no"),
        ({"code": 200, "reason": "because"}, 400, ": because"),
    ):
        answer = json.dumps({"allowed": False, "status": status, "warnings": ["careful"]})
        reply = api.post(f"{core}/configmaps", marked(answer=answer))
        assert (reply.code, reply.body["message"]) == (code, denied + ending)
        assert reply.body.get("reason") == (status or {}).get("reason")
        assert reply.warnings == ["careful"]
    assert api.get(f"{core}/configmaps/probe").code == 404


def test_a_reply_that_is_no_verdict_fails_the_call(api, core, configure, webhook):
    configure.webhooks("mutating", {"clientConfig": webhook.serve(obedient)})
    for data, words in (
        ({"code": "200", "raw": "{}"}, "webhook response was absent"),
        ({"code": "200", "raw": "[1"}, "failed to call webhook"),
        ({"code": "404", "raw": ""}, "the server could not find the requested resource"),
        ({"code": "500", "raw": "oops"}, "an error on the server"),
        ({"answer": '{"allowed": "yes"}'}, "failed to call webhook"),
        ({"answer": '{"allowed": true, "uid": "other"}'}, 'got "other"'),
        ({"answer": '{"allowed": true, "patch": "W10="}'}, "but not response.patchType"),
        ({"answer": json.dumps(patching() | {"patch": "e30="})}, "received undecodable patch"),
    ):
        reply = api.post(f"{core}/configmaps", marked(**data))
        assert reply.code == 500
        assert reply.body["message"].startswith(FAILED)
        assert words in reply.body["message"]


def test_a_patch_that_does_not_fit_is_never_ignored(api, core, configure, webhook):
    hook = {"clientConfig": webhook.serve(obedient), "failurePolicy": "Ignore"}
    configure.webhooks("mutating", hook)
    assert api.post(f"{core}/configmaps", marked(code="500", raw=""), dryRun="All").code == 201
    for step, code in (
        ({"op": "remove", "path": "/no/such"}, 500),
        ({"op": "add", "path": "/data", "value": 1}, 500),
        ({"op": "add", "path": "/kind", "value": "Secret"}, 500),
        ({"op": "add", "path": "/metadata/namespace", "value": "default"}, 400),
        ({"op": "remove", "path": "/metadata"}, 422),
        ({"op": "add", "path": "/data/not a key", "value": ""}, 422),
    ):
        answer = json.dumps(patching(step))
        assert api.post(f"{core}/configmaps", marked(answer=answer)).code == code


def test_an_untrusted_certificate_fails_the_call(api, core, configure, webhook):
    with Webhook() as stranger:
        config = webhook.serve(lambda _: ALLOW) | {"caBundle": stranger.ca_bundle}
    configure.webhooks("validating", {"clientConfig": config})
    message = api.post(f"{core}/configmaps", marked()).body["message"]
    assert message.startswith(f'{FAILED}failed to call webhook: Post "{config["url"]}?timeout=10s"')
    assert "certificate" in message
    assert webhook.reviews == []


def test_a_hung_webhook_times_out_and_holds_up_nobody_else(api, core, configure, webhook):
    config = webhook.serve(lambda _: webhook.released.wait() and ALLOW)
    patient = {"clientConfig": config, "timeoutSeconds": 30, "rules": [rule("serviceaccounts")]}
    configure.webhooks("validating", {"clientConfig": config, "timeoutSeconds": 1}, patient)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(api.post, f"{core}/serviceaccounts", named("held", labels=MARK))
        eventually(lambda: webhook.reviews)
        api.post(f"{core}/serviceaccounts", named("free")).ok()
        assert api.post(f"{core}/configmaps", marked()).body["message"].startswith(FAILED)
        assert not held.done()
        webhook.released.set()
        assert held.result().code == 201


def test_validating_webhooks_run_together(api, core, configure, webhook):
    both = threading.Barrier(2, timeout=20)
    hook = {"clientConfig": webhook.serve(lambda _: {"allowed": both.wait() >= 0})}
    configure.webhooks("validating", hook, hook | {"admissionReviewVersions": ["v9", "v1beta1"]})
    api.post(f"{core}/configmaps", marked()).ok()
    versions = sorted(review["apiVersion"] for review in webhook.reviews)
    assert versions == ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"]


def test_only_a_webhook_that_asks_sees_later_changes(api, core, configure, webhook):
    configure.webhooks(
        "mutating",
        {"clientConfig": webhook.serve(adding("a")), "reinvocationPolicy": "IfNeeded"},
        {"clientConfig": webhook.serve(adding("b"))},
        {"clientConfig": webhook.serve(adding("c")), "reinvocationPolicy": "IfNeeded"},
    )
    assert sorted(api.post(f"{core}/configmaps", marked(x="")).ok()["data"]) == [*"abcx"]
    seen = ["".join(sorted(review["request"]["object"]["data"])) for review in webhook.reviews]
    assert seen == ["x", "ax", "abx", "abcx"]


def test_an_injected_container_gets_defaults_and_the_token(api, core, configure, webhook):
    inject = patching({"op": "add", "path": "/spec/containers/-", "value": container("sidecar")})
    rules = [rule("pods", operations=["CREATE"])]
    configure.webhooks(
        "mutating", {"clientConfig": webhook.serve(lambda _: inject), "rules": rules}
    )
    main, sidecar = api.post(f"{core}/pods", pod("p", labels=MARK)).ok()["spec"]["containers"]
    assert sidecar == main | {"name": "sidecar"}
    assert sidecar["volumeMounts"]


def test_match_conditions_narrow_the_calls(api, core, configure, webhook):
    conditions = [
        {"name": "wanted", "expression": "object.data.wanted == 'yes'"},
        {"name": "named", "expression": "request.name != 'exempt'"},
    ]
    hook = {
        "clientConfig": webhook.serve(lambda _: {"allowed": False}),
        "matchConditions": conditions,
    }
    configure.webhooks("validating", hook)
    assert api.post(f"{core}/configmaps", marked(wanted="yes")).code == 400
    assert api.post(f"{core}/configmaps", marked("other", wanted="no")).code == 201
    assert api.post(f"{core}/configmaps", marked("exempt", a="")).code == 201
    assert api.post(f"{core}/configmaps", marked(a="")).body["message"] == (
        'configmaps "probe" is forbidden: '
        "expression 'object.data.wanted == 'yes'' resulted in error: no such key: wanted"
    )


def test_a_subresource_is_matched_by_its_own_name(api, apps, configure, webhook):
    api.post(f"{apps}/deployments", deployment("web", replicas=0)).ok()
    cap = patching({"op": "add", "path": "/spec/replicas", "value": 1})
    hook = {"clientConfig": webhook.serve(lambda _: cap), "objectSelector": {}}
    configure.webhooks("mutating", hook | {"rules": [rule("*/scale", group="apps")]})
    api.patch(f"{apps}/deployments/web", {"spec": {"paused": True}}).ok()
    api.patch(f"{apps}/deployments/web/scale", {"spec": {"replicas": 9}}).ok()
    assert api.get(f"{apps}/deployments/web").ok()["spec"]["replicas"] == 1
    request = webhook.reviews[0]["request"]
    assert request["kind"] == {"group": "autoscaling", "version": "v1", "kind": "Scale"}
    assert (request["resource"]["resource"], request["subResource"]) == ("deployments", "scale")


def test_an_equivalent_request_is_converted_there_and_back(api, namespace, configure, webhook):
    target = patching({"op": "add", "path": "/spec/targetCPUUtilizationPercentage", "value": 42})
    rules = [rule("horizontalpodautoscalers", group="autoscaling", operations=["CREATE"])]
    hook = {"clientConfig": webhook.serve(lambda _: target), "rules": rules}
    configure.webhooks("mutating", hook, hook | {"matchPolicy": "Exact"})
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    body = named("web", labels=MARK) | {"spec": spec | {"maxReplicas": 2}}
    path = f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers"
    (metric,) = api.post(path, body).ok()["spec"]["metrics"]
    assert metric["resource"]["target"]["averageUtilization"] == 42
    (review,) = webhook.reviews
    versions = [review["request"][name]["version"] for name in ("kind", "requestKind")]
    assert versions == ["v1", "v2"]


def test_configurations_are_exempt_but_other_global_objects_are_not(
    api, unique, configure, webhook
):
    mine = {"owner": unique}
    hook = {
        "clientConfig": webhook.serve(lambda _: {"allowed": False}),
        "rules": [rule("*", group="*", scope="Cluster")],
        "objectSelector": {"matchLabels": mine},
    }
    configure.webhooks("validating", hook)
    body = named(unique, labels=mine)
    assert api.post(f"{GROUP}/validatingwebhookconfigurations", body, dryRun="All").code == 201
    assert api.post("/apis/rbac.authorization.k8s.io/v1/clusterroles", body).code == 400
    assert api.post(f"/api/v1/namespaces/{unique}/configmaps", body).code == 201
    assert api.patch(f"/api/v1/namespaces/{unique}", body).code == 400
    assert webhook.reviews[-1]["request"]["namespace"] == unique


def test_a_service_is_called_under_its_own_name(api, core, namespace, configure):
    service = named("hook") | {"spec": {"type": "ExternalName", "externalName": "localhost"}}
    api.post(f"{core}/services", service).ok()
    with Webhook(f"hook.{namespace}.svc") as webhook:
        path = urlsplit(webhook.serve(adding("a"))["url"]).path
        reference = {"namespace": namespace, "name": "hook", "port": webhook.port, "path": path}
        config = {"service": reference, "caBundle": webhook.ca_bundle}
        configure.webhooks("mutating", {"clientConfig": config})
        assert api.post(f"{core}/configmaps", marked(x="")).ok()["data"] == {"a": "set", "x": ""}
