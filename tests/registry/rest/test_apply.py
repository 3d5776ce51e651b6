import json

import pytest

from tests.differential.answers import differences, essence
from tests.support.objects import config_map, container, deployment, named


def owners(obj):
    return {e["manager"]: e["fieldsV1"] for e in obj["metadata"].get("managedFields", ())}


@pytest.fixture
def apply(api, core):
    def apply(manager, data, **query):
        body = config_map("a", data)
        return api.patch(f"{core}/configmaps/a", body, "apply", fieldManager=manager, **query)

    return apply


def test_applying_creates_and_applying_again_writes_nothing(apply):
    first, second = apply("one", {"k": "v"}), apply("one", {"k": "v"})
    assert (first.code, second.code, second.body) == (201, 200, first.body)
    assert owners(first.body) == {"one": {"f:data": {"f:k": {}}}}


def test_a_field_that_nobody_wants_any_more_goes(apply):
    apply("one", {"own": "1", "shared": "1"}).ok()
    apply("two", {"shared": "1", "other": "1"}).ok()
    assert apply("one", {"new": "1"}).ok()["data"] == {"new": "1", "shared": "1", "other": "1"}


def test_a_conflict_names_the_owner_and_force_takes_the_field(apply):
    apply("one", {"k": "1"}).ok()
    refusal = apply("two", {"k": "2"})
    assert (refusal.code, refusal.fields) == (409, {".data.k"})
    assert refusal.body["message"] == 'Apply failed with 1 conflict: conflict with "one": .data.k'
    assert owners(apply("two", {"k": "2"}, force="true").ok()) == {"two": {"f:data": {"f:k": {}}}}


def test_an_update_takes_fields_without_conflict(api, core, apply):
    apply("one", {"a": "1", "b": "1"}).ok()
    patched = api.patch(f"{core}/configmaps/a", {"data": {"a": "2"}}, fieldManager="two").ok()
    assert owners(patched) == {"one": {"f:data": {"f:b": {}}}, "two": {"f:data": {"f:a": {}}}}


def test_cleared_entries_stay_away_until_somebody_applies(api, core, apply):
    apply("one", {"a": "1"}).ok()
    api.patch(f"{core}/configmaps/a", {"metadata": {"managedFields": [{}]}}).ok()
    assert owners(api.patch(f"{core}/configmaps/a", {"data": {"b": "1"}}).ok()) == {}
    assert set(owners(apply("one", {"c": "1"}).ok())) == {"one", "before-first-apply"}


def test_old_updaters_are_folded_into_one(api, core):
    api.post(f"{core}/configmaps", config_map("a", {"k": ""}), fieldManager="m00").ok()
    for n in range(1, 13):
        last = api.patch(f"{core}/configmaps/a", {"data": {f"k{n}": ""}}, fieldManager=f"m{n:02}")
    assert len(owners(last.ok())) == 10
    assert "f:k1" in owners(last.body)["ancient-changes"]["f:data"]


def test_scale_shares_the_replicas_with_the_object(api, apps):
    path = f"{apps}/deployments/web"
    api.patch(path, deployment("web", paused=True), "apply", fieldManager="one").ok()
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": 2}} | named(
        "web"
    )
    assert api.patch(f"{path}/scale", scale, "apply", fieldManager="two").code == 409
    api.patch(f"{path}/scale", scale, "apply", fieldManager="two", force="true").ok()
    assert owners(api.get(path).ok())["two"] == {"f:spec": {"f:replicas": {}}}


def test_kubectl_moves_from_client_side_to_server_side(api, core, kubectl):
    kubectl("apply", "-f", "-", stdin=json.dumps(config_map("a", {"k": "1", "old": "1"})))
    kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(config_map("a", {"k": "2"})))
    assert api.get(f"{core}/configmaps/a").ok()["data"] == {"k": "2"}


def web(*containers, **pod_spec):
    return deployment("web", pod_spec={"containers": list(containers), **pod_spec})


def env(*names):
    return [{"name": name, "value": "1"} for name in names]


STORIES = {
    "items": [
        ("a", web(container("x"), container("y"))),
        ("b", web(container("z"), container("x"))),
        ("a", web(container("w"))),
    ],
    "order": [
        ("a", web(container(env=env(*"ABC")))),
        ("b", web(container(env=env(*"XBY")))),
        ("a", web(container(env=env(*"CDA")))),
        ("b", web(container(env=env(*"YAXC")))),
    ],
    "default keys": [
        ("a", web(container(ports=[{"containerPort": 80}]))),
        ("b", web(container(ports=[{"containerPort": 80, "protocol": "TCP", "name": "http"}]))),
        ("a", web(container())),
    ],
    "structs": [
        ("a", web(container(), securityContext={"runAsUser": 1}, nodeSelector={"a": "1"})),
        ("b", web(container(), nodeSelector={"b": "1"})),
        ("a", web(container())),
    ],
    "empty and null": [
        ("a", web(container(env=None, resources={}), volumes=[])),
        ("b", web(container(env=env("A")))),
        ("a", web(container(env=None))),
    ],
    "conflicts": [
        ("a", web(container(env=env("A"), args=["1"]))),
        ("b", web(container(image="b", args=["2"]))),
    ],
    "repeated key": [("a", web(container(env=env("A", "A"))))],
    "unknown field": [("a", web(container(imag="x")))],
}


@pytest.mark.reference
@pytest.mark.parametrize("story", STORIES)
def test_both_servers_tell_the_same_story(kubeling_api, reference_api, unique, story):
    """The Deployment is paused and its status is left out, so that controllers play no part."""
    path = f"/apis/apps/v1/namespaces/{unique}/deployments/web"
    answers = []
    for api in (kubeling_api, reference_api):
        api.post("/api/v1/namespaces", named(unique)).ok()
        answers.append([])
        for manager, config in STORIES[story]:
            config = config | {"spec": config["spec"] | {"paused": True}}
            answer = essence(api.patch(path, config, "apply", fieldManager=manager), config)
            if obj := answer.pop("object", None):
                obj["metadata"]["managedFields"] = [
                    e for e in obj["metadata"]["managedFields"] if "subresource" not in e
                ]
                answer |= {"spec": obj["spec"], "owners": owners(obj)}
            answers[-1].append(answer)
        api.delete(f"/api/v1/namespaces/{unique}").ok()
    assert list(differences(*answers)) == []


def apply_template(api, core, **spec):
    config = {"apiVersion": "v1", "kind": "PodTemplate"} | named("t")
    config["template"] = {"spec": {"containers": [container()]} | spec}
    return api.patch(f"{core}/podtemplates/t", config, "apply", fieldManager="one")


@pytest.mark.parametrize("empty", [{}, None])
def test_a_struct_that_its_applier_empties_goes(api, core, empty):
    apply_template(api, core, dnsConfig={"nameservers": ["10.0.0.9"]}).ok()
    assert "dnsConfig" not in apply_template(api, core, dnsConfig=empty).ok()["template"]["spec"]


def test_a_whole_number_with_a_point_is_an_integer_and_the_same_key(api, core):
    applied = apply_template(api, core, containers=[container(ports=[{"containerPort": 8080.0}])])
    assert '"containerPort":8080,' in applied.text
    assert r"k:{\"containerPort\":8080," in applied.text


def test_an_item_without_its_key_reaches_validation(api, core):
    config = config_map("a", ownerReferences=[{"apiVersion": "v1", "kind": "Pod", "name": "p"}])
    refusal = api.patch(f"{core}/configmaps/a", config, "apply", fieldManager="one")
    assert (refusal.code, refusal.fields) == (422, {"metadata.ownerReferences.uid"})


def test_an_empty_list_of_managers_is_refused_in_an_apply(api, core):
    config = config_map("a", managedFields=[])
    refusal = api.patch(f"{core}/configmaps/a", config, "apply", fieldManager="one")
    assert (refusal.code, refusal.body["message"]) == (400, "metadata.managedFields must be nil")


def test_an_empty_list_of_managers_clears_them_in_an_update(api, core, apply):
    apply("one", {"a": "1"}).ok()
    assert (
        owners(api.put(f"{core}/configmaps/a", config_map("a", {"a": "1"}, managedFields=[])).ok())
        == {}
    )


def test_the_managers_of_a_version_that_is_gone_are_forgotten(api, apps):
    former = {"manager": "former", "operation": "Apply", "apiVersion": "apps/v1beta2"}
    former |= {"fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:minReadySeconds": {}}}}
    restored = deployment("web", paused=True) | named("web", managedFields=[former])
    assert set(owners(api.post(f"{apps}/deployments", restored).ok())) == {"tests"}


@pytest.fixture
def apply_autoscaler(api, namespace):
    def apply(manager, version, force="false", **spec):
        config = {"apiVersion": f"autoscaling/{version}", "kind": "HorizontalPodAutoscaler"}
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}
        config |= named("a") | {"spec": {"scaleTargetRef": target, "maxReplicas": 3} | spec}
        path = f"/apis/autoscaling/{version}/namespaces/{namespace}/horizontalpodautoscalers/a"
        return api.patch(path, config, "apply", fieldManager=manager, force=force)

    return apply


def test_a_field_is_defended_against_an_apply_in_another_version(apply_autoscaler):
    apply_autoscaler("one", "v1", targetCPUUtilizationPercentage=50).ok()
    target = {"type": "Utilization", "averageUtilization": 90}
    metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    refusal = apply_autoscaler("two", "v2", metrics=metrics)
    assert (refusal.code, refusal.fields) == (409, {".spec.targetCPUUtilizationPercentage"})
    forced = apply_autoscaler("two", "v2", "true", metrics=metrics).ok()
    assert set(owners(forced)["one"]["f:spec"]) == {"f:scaleTargetRef", "f:maxReplicas"}


def test_an_empty_list_that_is_stored_as_null_has_an_owner(api, namespace):
    roles = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles"
    role = api.post(roles, named("a") | {"rules": []}).ok()
    assert (role["rules"], owners(role)) == (None, {"tests": {"f:rules": {}}})
