"""What the audit log says of a request, on Kubeling and on Kubernetes."""

import contextlib
import json
import uuid

import pytest

from kubeling import Cluster
from tests.support.admission import ALLOW, Configurations, marked, patching
from tests.support.api import Api
from tests.support.auditing import events_in
from tests.support.objects import config_map, deployment, named, pod
from tests.support.reference import AUDIT_POLICY
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

CORE = "/api/v1/namespaces/audited"
MAPS = f"{CORE}/configmaps"
SECURITY = "pod-security.kubernetes.io/"
ALLOWED = {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""}


@pytest.fixture(scope="module")
def audited_cluster():
    with Cluster(nodes=0, config=AUDIT_POLICY) as cluster:
        yield cluster


@pytest.fixture(params=["kubeling", pytest.param("reference", marks=pytest.mark.reference)])
def api(request):
    """It has the namespace `audited`. On both sides the log lies beside the kubeconfig."""
    side = request.getfixturevalue(
        "reference_api" if request.param == "reference" else "audited_cluster"
    )
    with contextlib.closing(Api(side.kubeconfig)) as api:
        labels = {f"{SECURITY}enforce": "baseline", f"{SECURITY}audit": "restricted"}
        api.post("/api/v1/namespaces", named("audited", labels=labels))
        eventually(lambda: api.get(f"{CORE}/serviceaccounts/default").code == 200)
        yield api


def events_of(api, reply, last="ResponseComplete"):
    """By stage. Kubernetes writes the last one after it has replied."""

    def once_all_are_there():
        events = events_in(api.kubeconfig.with_name("audit.log"))
        own = {
            each["stage"]: each for each in events if each["auditID"] == reply.headers["Audit-Id"]
        }
        return last in own and own

    return eventually(once_all_are_there)


def annotations_of(api, reply):
    """Kubernetes adds some of its own to a request that was slow."""
    found = events_of(api, reply)["ResponseComplete"].get("annotations", {})
    return {key: value for key, value in found.items() if "latency" not in key}


def test_a_creation_has_two_stages_and_both_bodies(api, unique):
    reply = api.post(MAPS, config_map(unique, {"k": "v"}) | {"unknown": 1}, fieldManager="m")
    received, complete = events_of(api, reply).values()
    reference = {"resource": "configmaps", "namespace": "audited", "apiVersion": "v1"}
    common = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse",
        "auditID": str(uuid.UUID(reply.headers["Audit-Id"])),
        "requestURI": f"{MAPS}?fieldManager=m",
        "verb": "create",
        "user": complete["user"] | {"groups": ["system:masters", "system:authenticated"]},
        "sourceIPs": ["127.0.0.1"],
        "userAgent": "tests",
        "requestReceivedTimestamp": received["stageTimestamp"],
    }
    assert received == common | {
        "stage": "RequestReceived",
        "objectRef": reference,
        "stageTimestamp": received["requestReceivedTimestamp"],
    }
    stored = reply.ok()
    del stored["metadata"]["managedFields"], complete["annotations"], complete["stageTimestamp"]
    assert complete == common | {
        "stage": "ResponseComplete",
        "objectRef": reference | {"name": unique},
        "responseStatus": {"metadata": {}, "code": 201},
        "requestObject": config_map(unique, {"k": "v"}),
        "responseObject": stored,
    }
    assert annotations_of(api, reply) == ALLOWED


def test_an_update_a_patch_a_list_and_a_deletion(api, unique):
    def event_of(reply):
        return events_of(api, reply)["ResponseComplete"]

    path, stored = f"{MAPS}/{unique}", api.post(MAPS, config_map(unique)).ok()
    reference = event_of(api.put(path, stored))["objectRef"]
    assert reference["uid"] == stored["metadata"]["uid"]
    assert reference["resourceVersion"] == stored["metadata"]["resourceVersion"]
    steps = [{"op": "add", "path": "/data", "value": {"a": "b"}}]
    assert event_of(api.patch(path, steps, "json"))["requestObject"] == steps
    listed = event_of(api.get(MAPS, fieldSelector=f"metadata.name={unique}"))
    [item] = listed["responseObject"]["items"]
    assert (listed["verb"], item["data"]) == ("list", {"a": "b"})
    assert "managedFields" not in item["metadata"]
    deleted = event_of(api.delete(path, {"propagationPolicy": "Background"}))
    assert deleted["requestObject"]["propagationPolicy"] == "Background"
    assert (deleted["responseStatus"]["status"], deleted["responseStatus"]["code"]) == (
        "Success",
        200,
    )


def test_metadata_has_no_bodies_and_an_omitted_stage_is_left_out(api, unique):
    reply = api.post(f"{CORE}/secrets", named(unique) | {"stringData": {"password": "hunter2"}})
    [event] = events_of(api, reply).values()
    assert (event["level"], event["objectRef"]["name"]) == ("Metadata", unique)
    assert not event.keys() & {"requestObject", "responseObject"}


def test_a_watch_has_three_stages(api):
    reply = api.get(MAPS, watch=1, timeoutSeconds=1, labelSelector="no=such")
    events = events_of(api, reply)
    assert list(events) == ["RequestReceived", "ResponseStarted", "ResponseComplete"]
    assert {each["verb"] for each in events.values()} == {"watch"}
    assert events["ResponseStarted"]["responseStatus"]["code"] == 200


def test_a_refused_impersonator_is_named_with_whom_they_acted_as(api, unique):
    forwarded = {"X-Forwarded-For": "192.0.2.1, junk", "Audit-ID": unique}
    reply = api.get(MAPS, headers={"Impersonate-User": "jane"} | forwarded)
    event = events_of(api, reply)["ResponseComplete"]
    assert (event["auditID"], event["sourceIPs"]) == (unique, ["192.0.2.1", "127.0.0.1"])
    assert event["user"]["username"] == "kubernetes-admin"
    assert event["impersonatedUser"] == {"username": "jane", "groups": ["system:authenticated"]}
    assert event["annotations"]["authorization.k8s.io/decision"] == "forbid"
    assert event["responseStatus"]["message"] == reply.body["message"]


def test_a_wrong_token_has_one_event_with_no_user_and_without_the_token(api):
    with contextlib.closing(Api(api.kubeconfig, token="hunter2")) as stranger:
        [event] = events_of(api, stranger.get(MAPS), last="ResponseStarted").values()
    assert (event["user"], event["responseStatus"]["code"]) == ({}, 401)
    assert "hunter2" not in json.dumps(event)


def test_pod_security_tells_what_it_enforced_and_what_would_violate(api, unique):
    def findings(path, obj):
        found = annotations_of(api, api.post(path, obj, dryRun="All"))
        return {key.removeprefix(SECURITY): found[key] for key in found if SECURITY in key}

    of_pod = findings(f"{CORE}/pods", pod(unique))
    violations = of_pod["audit-violations"]
    assert violations.startswith('would violate PodSecurity "restricted:latest": allowPrivilege')
    assert of_pod == {"enforce-policy": "baseline:latest", "audit-violations": violations}
    of_workload = findings("/apis/apps/v1/namespaces/audited/deployments", deployment(unique))
    assert of_workload == {"audit-violations": violations}


@pytest.fixture
def configurations(api, unique):
    made = Configurations(api, "audited", prefix=unique)
    yield made
    made.remove()


def test_a_policy_adds_its_annotations_and_its_first_failure(api, configurations):
    notes = [
        {"key": "name", "valueExpression": "'is ' + string(object.metadata.name)"},
        {"key": "nothing", "valueExpression": "null"},
    ]
    checks = (
        {"expression": "true"},
        {"expression": "false", "message": "no"},
        {"expression": "false"},
    )
    name = configurations.policy(
        *checks, binding={"validationActions": ["Audit"]}, auditAnnotations=notes
    )
    reply = api.post(MAPS, marked(), dryRun="All")
    found = annotations_of(api, reply)
    [failure] = json.loads(found.pop("validation.policy.admission.k8s.io/validation_failure"))
    assert (reply.code, reply.warnings) == (201, [])
    assert found == ALLOWED | {f"{name}/name": "is probe"}
    assert failure == {
        "message": "no",
        "policy": name,
        "binding": failure["binding"],
        "expressionIndex": 1,
        "validationActions": ["Audit"],
    }


def test_webhooks_are_listed_with_what_they_did(api, configurations, unique):
    step = {"op": "add", "path": "/data", "value": {"a": "b"}}
    with Webhook() as server:
        noting = ALLOW | {"auditAnnotations": {"seen": "yes", "bad key": "no"}}
        configurations.webhooks(
            "mutating",
            {"clientConfig": server.serve(lambda _: noting), "reinvocationPolicy": "IfNeeded"},
            {"clientConfig": server.serve(lambda _: (500, b"")), "failurePolicy": "Ignore"},
            {"clientConfig": server.serve(lambda _: patching(step))},
        )
        found = annotations_of(api, api.post(MAPS, marked(), dryRun="All"))
    # The index counts the webhooks of all configurations, so it depends on other tests.
    calls = [
        (key.partition(".webhook")[0], key.split("_")[1], json.loads(value))
        for key, value in found.items()
        if key.startswith(("mutation.", "patch."))
    ]

    def of(number, **facts):
        return {"configuration": f"{unique}-0", "webhook": f"{number}.example.com", **facts}

    assert sorted(calls, key=lambda call: (*call[:2], call[2]["webhook"])) == [
        ("mutation", "0", of(0, mutated=False)),
        ("mutation", "0", of(1, mutated=False)),
        ("mutation", "0", of(2, mutated=True)),
        ("mutation", "1", of(0, mutated=False)),
        ("patch", "0", of(2, patch=[step], patchType="JSONPatch")),
    ]
    assert [found[key] for key in found if key.startswith("failed-open.")] == ["1.example.com"]
    assert [key for key in found if key.startswith("0.example.com")] == ["0.example.com/seen"]
