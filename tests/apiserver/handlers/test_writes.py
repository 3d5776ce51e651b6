import pytest

from tests.support.objects import config_map, deployment, named, pod


def test_an_object_comes_back_with_what_the_server_sets(api, core, namespace):
    reply = api.post(f"{core}/configmaps", config_map("a", {"k": "v"}))
    meta = reply.body["metadata"]
    assert (reply.code, reply.body["data"], meta["namespace"]) == (201, {"k": "v"}, namespace)
    assert {"uid", "resourceVersion", "creationTimestamp"} <= meta.keys()
    assert api.get(f"{core}/configmaps/a").ok() == reply.body


def test_a_name_is_taken_once(api, core):
    api.post(f"{core}/configmaps", config_map("a")).ok()
    reply = api.post(f"{core}/configmaps", config_map("a"))
    assert (reply.code, reply.body["message"]) == (409, 'configmaps "a" already exists')


def test_a_name_is_generated_from_a_prefix(api, core):
    name = api.post(f"{core}/configmaps", {"metadata": {"generateName": "x-"}}).ok()["metadata"][
        "name"
    ]
    assert (name[:2], len(name)) == ("x-", 7)


def test_a_stale_update_is_a_conflict(api, core):
    first = api.post(f"{core}/configmaps", config_map("a")).ok()
    api.put(f"{core}/configmaps/a", first | {"data": {"k": "1"}}).ok()
    assert (
        api.put(f"{core}/configmaps/a", first | {"data": {"k": "2"}}).body["reason"] == "Conflict"
    )
    assert api.get(f"{core}/configmaps/a").ok()["data"] == {"k": "1"}


def test_a_write_that_changes_nothing_writes_nothing(api, core):
    first = api.post(f"{core}/configmaps", config_map("a", {"k": "v"})).ok()
    assert api.put(f"{core}/configmaps/a", first).ok() == first


def test_a_dry_run_stores_nothing(api, core):
    assert api.post(f"{core}/configmaps", config_map("a"), dryRun="All").code == 201
    assert api.get(f"{core}/configmaps/a").code == 404


@pytest.mark.parametrize(
    ("patch_type", "patch", "expected"),
    [
        (
            "merge",
            {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}},
            ["b"],
        ),
        (
            "strategic",
            {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}},
            ["b", "main"],
        ),
        (
            "json",
            [
                {
                    "op": "add",
                    "path": "/spec/template/spec/containers/-",
                    "value": {"name": "b", "image": "b"},
                }
            ],
            ["main", "b"],
        ),
    ],
)
def test_each_patch_type_treats_lists_in_its_own_way(api, apps, patch_type, patch, expected):
    api.post(f"{apps}/deployments", deployment("web", replicas=0)).ok()
    patched = api.patch(f"{apps}/deployments/web", patch, patch_type).ok()
    assert [c["name"] for c in patched["spec"]["template"]["spec"]["containers"]] == expected
    assert patched["metadata"]["generation"] == 2


def test_a_failed_test_operation_changes_nothing(api, core):
    api.post(f"{core}/configmaps", config_map("a", {"k": "v"})).ok()
    patch = [{"op": "remove", "path": "/data/k"}, {"op": "test", "path": "/kind", "value": "Pod"}]
    assert api.patch(f"{core}/configmaps/a", patch, "json").code == 422
    assert api.get(f"{core}/configmaps/a").ok()["data"] == {"k": "v"}


def test_scale_changes_only_the_replicas(api, apps):
    api.post(f"{apps}/deployments", deployment("web", replicas=0, paused=True)).ok()
    scale = api.patch(f"{apps}/deployments/web/scale", {"spec": {"replicas": 4}}).ok()
    assert (scale["kind"], scale["status"]["selector"]) == ("Scale", "app=web")
    assert api.get(f"{apps}/deployments/web").ok()["spec"]["replicas"] == 4


def test_status_is_written_only_through_its_subresource(api, core):
    api.post(f"{core}/pods", pod("p", nodeName="nowhere")).ok()
    assert (
        api.patch(f"{core}/pods/p", {"status": {"phase": "Running"}}).ok()["status"]["phase"]
        == "Pending"
    )
    patched = api.patch(
        f"{core}/pods/p/status", {"status": {"phase": "Running"}, "spec": {"hostname": "x"}}
    ).ok()
    assert (patched["status"]["phase"], patched["spec"].get("hostname")) == ("Running", None)


def test_a_pod_is_bound_once(api, core):
    api.post(f"{core}/pods", pod("p", schedulerName="nobody")).ok()
    binding = named("p") | {"target": {"name": "n1"}}
    assert [api.post(f"{core}/pods/p/binding", binding).code for _ in range(2)] == [201, 409]
    assert api.get(f"{core}/pods/p").ok()["spec"]["nodeName"] == "n1"


def test_a_finalizer_keeps_an_object_until_it_is_removed(api, core):
    api.post(f"{core}/configmaps", config_map("a", finalizers=["example.com/hold"])).ok()
    assert "deletionTimestamp" in api.delete(f"{core}/configmaps/a").ok()["metadata"]
    more = {"metadata": {"finalizers": ["example.com/hold", "example.com/more"]}}
    assert api.patch(f"{core}/configmaps/a", more).fields == {"metadata.finalizers"}
    api.patch(f"{core}/configmaps/a", {"metadata": {"finalizers": None}}).ok()
    assert api.get(f"{core}/configmaps/a").code == 404


def test_a_bound_pod_waits_out_its_grace_which_can_only_shrink(api, core):
    api.post(f"{core}/pods", pod("p", nodeName="nowhere")).ok()
    replies = [
        api.delete(f"{core}/pods/p", body).ok()
        for body in (None, {"gracePeriodSeconds": 60}, {"gracePeriodSeconds": 20})
    ]
    assert [r["metadata"]["deletionGracePeriodSeconds"] for r in replies] == [30, 30, 20]
    api.delete(f"{core}/pods/p", gracePeriodSeconds=0).ok()
    assert api.get(f"{core}/pods/p").code == 404


def test_a_refusal_names_every_wrong_field(api, apps):
    wrong = deployment("Web", replicas=-1, image="")
    reply = api.post(f"{apps}/deployments", wrong)
    expected = {"metadata.name", "spec.replicas", "spec.template.spec.containers[0].image"}
    assert (reply.code, reply.fields) == (422, expected)


def test_an_unknown_field_is_dropped_with_a_warning_or_refused(api, core):
    body = config_map("a") | {"dat": {}}
    assert api.post(f"{core}/configmaps", body, fieldValidation="Strict").code == 400
    reply = api.post(f"{core}/configmaps", body)
    assert (reply.warnings, "dat" in reply.ok()) == (['unknown field "dat"'], False)


def test_complaints_about_fields_come_in_the_order_of_the_text(api, core):
    body = b'{"metadata": {"x": 1, "name": "b", "name": "a", "y": 1}}'
    reply = api.post(f"{core}/configmaps", body, headers={"Content-Type": "application/json"})
    assert reply.warnings == [
        'unknown field "metadata.x"',
        'duplicate field "metadata.name"',
        'unknown field "metadata.y"',
    ]


def test_a_key_that_yaml_gives_twice_is_named_with_its_line(api, core):
    body = b"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  name: a\n"
    headers = {"Content-Type": "application/apply-patch+yaml"}
    path = f"{core}/configmaps/a?fieldManager=me&fieldValidation=Strict"
    reply = api.request("PATCH", path, body, headers)
    assert reply.code == 400
    assert 'line 5: key "name" already set in map' in reply.body["message"]


def test_yaml_goes_in_and_comes_out(api, core):
    headers = {"Content-Type": "application/yaml", "Accept": "application/yaml"}
    reply = api.post(
        f"{core}/configmaps", b"metadata: {name: a}\ndata:\n  k: 'y'\n", headers=headers
    )
    assert (reply.code, reply.headers["Content-Type"]) == (201, "application/yaml")
    assert api.get(f"{core}/configmaps/a").ok()["data"] == {"k": "y"}


@pytest.mark.parametrize(
    ("body", "content_type", "code"),
    [
        (b'{"metadata": {"name": "a"', "application/json", 400),
        (b'{"metadata": {"name": 1}}', "application/json", 400),
        (b"[]", "application/json", 400),
        (b"k8s\x00\xff", "application/vnd.kubernetes.protobuf", 400),
        (b"{}", "text/plain", 415),
    ],
)
def test_a_bad_body_gets_a_status(api, core, body, content_type, code):
    reply = api.post(f"{core}/configmaps", body, headers={"Content-Type": content_type})
    assert (reply.code, reply.body["kind"]) == (code, "Status")


def test_the_fields_of_an_applier_are_sorted(api, core):
    body = {"apiVersion": "v1", "kind": "ConfigMap"} | config_map("a", {"z": "1", "b": "2"})
    applied = api.patch(f"{core}/configmaps/a", body, "apply", fieldManager="me").ok()
    assert list(applied["metadata"]["managedFields"][0]["fieldsV1"]["f:data"]) == ["f:b", "f:z"]


def test_resource_version_zero_is_no_version(api, core):
    api.post(f"{core}/configmaps", config_map("a", resourceVersion="0")).ok()
    replaced = api.put(f"{core}/configmaps/a", config_map("a", {"k": "v"}, resourceVersion="0"))
    assert replaced.ok()["data"] == {"k": "v"}


def test_malformed_requests_are_the_clients_fault_even_where_kubernetes_says_500(
    api, kubeling_api, core
):
    mistake = 400 if api is kubeling_api else 500
    path = f"{core}/configmaps/a"
    api.post(f"{core}/configmaps", config_map("a")).ok()
    assert api.post(f"{core}/configmaps", b"null").fields == {"metadata.name"}
    assert api.put(path, b"null").code == 400
    assert api.put(path, config_map("a", resourceVersion="soon")).code == mistake
    assert api.get(path, resourceVersion="soon").code == mistake
    assert api.get(f"{core}/configmaps", watch=1, resourceVersion="soon").code == mistake
    for options in (b"{", b"[]", {"gracePeriodSeconds": "soon"}, {"kind": "Pod"}):
        assert api.delete(path, options).code == mistake
    assert api.delete(path, gracePeriodSeconds="soon").code == 400
    assert api.get(path).code == 200
