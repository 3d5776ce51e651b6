from tests.support.objects import named
from tests.support.tables import table_row

PRIORITIES = "/apis/scheduling.k8s.io/v1/priorityclasses"
STORAGE = "/apis/storage.k8s.io/v1"
OLD_LABEL = "beta.kubernetes.io/arch"


def test_the_system_priorities_are_there_to_stay(api):
    path = f"{PRIORITIES}/system-node-critical"
    assert api.delete(path, dryRun="All").code == 403
    assert table_row(api, path) == {
        "Value": 2000001000,
        "Global-Default": False,
        "PreemptionPolicy": "PreemptLowerPriority",
    }
    assert api.post(PRIORITIES, named("system-mine"), dryRun="All").fields == {"metadata.name"}


def test_a_class_that_selects_by_a_deprecated_label_is_warned_of(api, unique):
    runtime = named(unique) | {"handler": "runc", "scheduling": {"nodeSelector": {OLD_LABEL: "a"}}}
    reply = api.post("/apis/node.k8s.io/v1/runtimeclasses", runtime, dryRun="All")
    advice = 'deprecated since v1.14; use "kubernetes.io/arch" instead'
    assert reply.warnings == [f"scheduling.nodeSelector: {advice}"]
    topology = {"matchLabelExpressions": [{"key": OLD_LABEL, "values": ["a"]}]}
    storage = named(unique) | {"provisioner": "disk", "allowedTopologies": [topology]}
    reply = api.post(f"{STORAGE}/storageclasses", storage, dryRun="All")
    assert reply.warnings == [f"allowedTopologies[0].matchLabelExpressions[0].key: {advice}"]


def test_a_node_may_swap_drivers_but_not_change_one(api, unique):
    def with_driver(name, node_id):
        return {"spec": {"drivers": [{"name": name, "nodeID": node_id}]}}

    path = f"{STORAGE}/csinodes/{unique}"
    api.post(f"{STORAGE}/csinodes", named(unique) | with_driver("disk", "one")).ok()
    assert api.patch(path, with_driver("disk", "two")).fields == {"spec.drivers"}
    api.patch(path, with_driver("tape", "two")).ok()
    assert table_row(api, path) == {"Drivers": 1}
    api.delete(path).ok()
