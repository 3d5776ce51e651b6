"""What the three patch formats make of lists, nulls and directives."""

import json

import pytest

from tests.support.objects import container, named, workload

DNS_PORTS = [{"containerPort": 53, "protocol": protocol} for protocol in ("UDP", "TCP")]
ALIASES = [{"ip": "10.0.0.1", "hostnames": [name]} for name in ("left", "right")]


@pytest.fixture
def template(api, core):
    """Stores a pod spec, and returns a function that patches it."""

    def store(**spec):
        spec = {"containers": [container()]} | spec
        api.post(f"{core}/podtemplates", named("t") | {"template": {"spec": spec}}).ok()
        return lambda patch: api.patch(
            f"{core}/podtemplates/t", {"template": {"spec": patch}}, "strategic"
        )

    return store


def spec_of(reply):
    return reply.ok()["template"]["spec"]


def secrets(*names):
    return [{"name": name} for name in names]


def test_a_list_that_the_object_lacks_keeps_items_with_one_key(template):
    assert spec_of(template()({"hostAliases": ALIASES}))["hostAliases"] == ALIASES


def test_a_new_item_keeps_the_lists_in_it(template):
    patched = spec_of(template()({"containers": [container("dns", ports=DNS_PORTS)]}))
    assert patched["containers"][0]["ports"] == DNS_PORTS


def test_a_replaced_map_keeps_the_lists_in_it(template):
    patch = {"$patch": "replace", "containers": [container(ports=DNS_PORTS)]}
    assert spec_of(template()(patch))["containers"][0]["ports"] == DNS_PORTS


def test_undoing_a_rollout_keeps_both_protocols_of_a_port(api, apps, kubectl):
    daemons = workload("DaemonSet", "dns", pod_spec={"containers": [container(ports=DNS_PORTS)]})
    path = f"{apps}/daemonsets/dns"
    api.post(f"{apps}/daemonsets", daemons).ok()
    kubectl("rollout", "status", "daemonset/dns")
    kubectl("set", "image", "daemonset/dns", "main=app:2")
    kubectl("rollout", "status", "daemonset/dns")
    kubectl("rollout", "undo", "daemonset/dns")
    (main,) = api.get(path).ok()["spec"]["template"]["spec"]["containers"]
    assert (main["image"], main["ports"]) == ("app:1", DNS_PORTS)


def test_a_map_with_a_directive_is_dropped_where_the_object_lacks_it(template):
    patch = {"os": {"$patch": "replace", "name": "linux"}, "affinity": {"$patch": "delete"}}
    assert spec_of(template()(patch)).keys().isdisjoint(patch)


def test_items_with_one_key_come_together(template):
    other = {"ip": "10.0.0.2", "hostnames": ["other"]}
    patched = template(hostAliases=[ALIASES[0], other, ALIASES[1]])({"hostAliases": []})
    assert spec_of(patched)["hostAliases"] == [*ALIASES, other]


def test_an_item_that_takes_the_place_of_a_deleted_one_follows_those_of_others(template):
    patch = {
        "$setElementOrder/imagePullSecrets": secrets("new"),
        "imagePullSecrets": [{"name": "new"}, {"name": "old", "$patch": "delete"}],
    }
    patched = template(imagePullSecrets=secrets("old", "other"))(patch)
    assert spec_of(patched)["imagePullSecrets"] == secrets("other", "new")


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (
            {"$setElementOrder/imagePullSecrets": secrets("p"), "imagePullSecrets": secrets("q")},
            "The order in patch list:\n[map[name:q]]\n"
            " doesn't match $setElementOrder list:\n[map[name:p]]\n",
        ),
        (
            {"containers": [{"image": "i"}]},
            "map: map[image:i] does not contain declared merge key: name",
        ),
        ({"$patch": "merge"}, "unknown patch type: merge in map: map[$patch:merge]"),
    ],
)
def test_a_patch_that_cannot_be_merged_is_refused(template, patch, message):
    refusal = template(imagePullSecrets=secrets("p"))(patch)
    assert (refusal.code, refusal.body["message"]) == (500, message)


def test_a_strategic_patch_takes_a_whole_number_with_a_point(template):
    patched = template()({"activeDeadlineSeconds": 8080.0})
    assert json.dumps(spec_of(patched)["activeDeadlineSeconds"]) == "8080"


def test_a_merge_patch_drops_null_members_inside_a_list(api, core):
    api.post(f"{core}/limitranges", named("floor") | {"spec": {"limits": []}}).ok()
    patch = {"spec": {"limits": [{"type": "Pod", "min": {"cpu": None, "memory": "1"}}]}}
    (limit,) = api.patch(f"{core}/limitranges/floor", patch).ok()["spec"]["limits"]
    assert limit["min"] == {"memory": "1"}


def test_an_amount_in_another_spelling_is_no_change(api, apps):
    def claims(storage):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
        return {"volumeClaimTemplates": [named("data") | {"spec": spec}]}

    api.post(f"{apps}/statefulsets", workload("StatefulSet", "db", 0, **claims("1Gi"))).ok()
    patched = api.patch(f"{apps}/statefulsets/db", {"spec": claims("1073741824")})
    assert patched.ok()["metadata"]["generation"] == 1
    assert api.patch(f"{apps}/statefulsets/db", {"spec": claims("2Gi")}).code == 422


def test_a_json_patch_copies_null_from_an_absent_key(api, core):
    api.post(f"{core}/configmaps", named("a") | {"data": {"k": "1"}}).ok()
    copy = {"op": "copy", "from": "/data/absent", "path": "/data/k"}
    assert api.patch(f"{core}/configmaps/a", [copy], "json").ok()["data"] == {"k": ""}


@pytest.mark.parametrize(
    ("written", "returned"),
    [
        *((same, same) for same in ("3.375M", "+7Gi", "1.500", "007", "1E3", "12.Ki")),
        *{
            "1.5Gi": "1536Mi",
            "+8Gi": "8Gi",
            "0.500": "500m",
            "1.000k": "1k",
            "2.5k": "2500",
        }.items(),
    ],
)
def test_a_quantity_keeps_its_spelling_only_if_that_is_in_lowest_terms(template, written, returned):
    patched = template()({"containers": [container(resources={"limits": {"memory": written}})]})
    assert spec_of(patched)["containers"][0]["resources"]["limits"] == {"memory": returned}


def test_a_copy_is_not_changed_along_with_its_source(api, core):
    api.post(f"{core}/configmaps", named("a") | {"data": {"k": "1"}}).ok()
    operations = [
        {"op": "add", "path": "/data/both", "value": "1"},
        {"op": "copy", "from": "/data", "path": "/metadata/labels"},
        {"op": "remove", "path": "/data/k"},
    ]
    patched = api.patch(f"{core}/configmaps/a", operations, "json").ok()
    assert (patched["data"], patched["metadata"]["labels"]) == (
        {"both": "1"},
        {"k": "1", "both": "1"},
    )


def test_thousands_of_edits_to_one_growing_item_are_refused(kubeling_api, unique):
    """Kubernetes has no such limit, and takes quadratic time or more."""
    path = "/api/v1/namespaces/default/podtemplates"
    kubeling_api.post(path, named(unique) | {"template": {"spec": {"containers": [container()]}}})
    edits = [container(env=[{"name": f"E{n}"}]) for n in range(3000)]
    patch = {"template": {"spec": {"containers": edits}}}
    refusal = kubeling_api.patch(f"{path}/{unique}", patch, "strategic")
    assert refusal.code == 422
    assert "too many items of one list have the same name" in refusal.body["message"]
