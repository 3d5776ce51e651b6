import pytest

from tests.support.objects import container, named, pod
from tests.support.waiting import eventually


def limit(api, core, **item):
    api.post(f"{core}/limitranges", named("bounds") | {"spec": {"limits": [item]}}).ok()


def refusal(api, path, obj):
    def refused():
        reply = api.post(path, obj, dryRun="All")
        assert reply.code == 403
        return reply.body["message"].partition(" is forbidden: ")[2]

    return eventually(refused)


def test_containers_get_the_defaults_that_they_lack(api, core):
    limit(api, core, type="Container", default={"cpu": "1", "memory": "1Gi"}, min={"cpu": "100m"})
    body = pod(
        "web",
        containers=[container(resources={"limits": {"cpu": "2"}})],
        initContainers=[container("init")],
    )

    def defaulted():
        created = api.post(f"{core}/pods", body, dryRun="All").ok()
        return "annotations" in created["metadata"] and created

    created = eventually(defaulted)
    both = {"cpu": "2", "memory": "1Gi"}
    assert created["spec"]["containers"][0]["resources"] == {"limits": both, "requests": both}
    assert created["metadata"]["annotations"]["kubernetes.io/limit-ranger"] == (
        "LimitRanger plugin set: memory request for container main; memory limit for container "
        "main; cpu, memory request for init container init; cpu, memory limit for init container "
        "init"
    )


@pytest.mark.parametrize(
    ("item", "resources", "why"),
    [
        (
            {"type": "Container", "max": {"cpu": "1"}},
            {"limits": {"cpu": "1001m"}},
            "maximum cpu usage per Container is 1, but limit is 1001m",
        ),
        (
            {"type": "Container", "min": {"memory": "1Gi"}},
            {"requests": {"memory": "1G"}},
            "minimum memory usage per Container is 1Gi, but request is 1G",
        ),
        (
            {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
            {"requests": {"cpu": "300m"}, "limits": {"cpu": "2"}},
            "cpu max limit to request ratio per Container is 2, but provided ratio is 6.666667",
        ),
        (
            {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
            {"requests": {"cpu": "1"}},
            "cpu max limit to request ratio per Container is 2, but no limit is specified or "
            "limit is 0",
        ),
        (
            {"type": "Pod", "max": {"cpu": "3"}},
            {"limits": {"cpu": "2"}},
            "maximum cpu usage per Pod is 3, but limit is 4",
        ),
        (
            {"type": "Pod", "min": {"cpu": "1"}, "max": {"memory": "1Gi"}},
            {},
            "[minimum cpu usage per Pod is 1.  No request is specified, "
            "maximum memory usage per Pod is 1Gi.  No limit is specified]",
        ),
    ],
)
def test_a_pod_out_of_bounds_is_refused(api, core, item, resources, why):
    limit(api, core, **item)
    body = pod("web", containers=[container(name, resources=resources) for name in "ab"])
    assert refusal(api, f"{core}/pods", body) == why


def test_a_claim_out_of_bounds_is_refused(api, core):
    limit(api, core, type="PersistentVolumeClaim", max={"storage": "1Gi"})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    assert refusal(api, f"{core}/persistentvolumeclaims", named("data") | {"spec": spec}) == (
        "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi"
    )
