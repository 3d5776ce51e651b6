from tests.support.objects import named
from tests.support.waiting import eventually


def test_a_node_is_tainted_as_its_conditions_say(api, unique, request):
    path = f"/api/v1/nodes/{unique}"

    def taints():
        found = api.get(path).ok()["spec"]["taints"]
        keys = (taint["key"] for taint in found if taint["effect"] == "NoSchedule")
        return {key.removeprefix("node.kubernetes.io/") for key in keys}

    def report(**states):
        conditions = [{"type": type_, "status": status} for type_, status in states.items()]
        api.patch(f"{path}/status", {"status": {"conditions": conditions}}).ok()

    own = {"key": "own", "effect": "NoSchedule"}
    created = api.post("/api/v1/nodes", named(unique) | {"spec": {"taints": [own]}}).ok()
    request.addfinalizer(lambda: api.delete(path))
    assert created["spec"]["taints"] == [own, own | {"key": "node.kubernetes.io/not-ready"}]
    report(Ready="False", DiskPressure="True", PIDPressure="False")
    eventually(lambda: taints() == {"own", "not-ready", "disk-pressure"})
    report(Ready="Unknown", NetworkUnavailable="True")
    eventually(lambda: taints() == {"own", "unreachable", "network-unavailable"})
    report(Ready="True")
    api.patch(path, {"spec": {"unschedulable": True}}).ok()
    eventually(lambda: taints() == {"own", "unschedulable"})
