"""Why five tests of the v1.28 suite cannot pass: Kubernetes 1.34 does the same as Kubeling."""

import pytest

from tests.support.objects import container, named, pod
from tests.support.waiting import eventually


@pytest.mark.parametrize("hook", ["postStart", "preStop"])
def test_the_baseline_level_forbids_a_host_in_a_hook(api, core, hook):
    api.patch(core, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
    hooked = container(lifecycle={hook: {"httpGet": {"host": "192.0.2.1", "port": 80}}})

    def refusal():
        reply = api.post(f"{core}/pods", pod("a", containers=[hooked]), dryRun="All")
        return reply.code == 403 and reply.body["message"]

    assert "probe or lifecycle host" in eventually(refusal)


@pytest.mark.parametrize("later", ["2024-01-01T00:00:01Z", None], ids=["changed", "removed"])
def test_the_start_time_of_a_running_job_is_fixed(api, core, later):
    jobs = core.replace("/api/", "/apis/batch/") + "/jobs"
    template = {"spec": {"containers": [container()], "restartPolicy": "Never"}}
    spec = {"template": template, "managedBy": "example.test/nobody"}
    api.post(jobs, named("a") | {"spec": spec}).ok()
    api.patch(f"{jobs}/a/status", {"status": {"startTime": "2024-01-01T00:00:00Z"}}).ok()
    reply = api.patch(f"{jobs}/a/status", {"status": {"startTime": later}})
    assert reply.fields == {"status.startTime"}


def test_only_a_load_balancer_has_ingress_points(api, core):
    api.post(f"{core}/services", named("a") | {"spec": {"ports": [{"port": 80}]}}).ok()
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    assert api.patch(f"{core}/services/a/status", status).fields == {"status.loadBalancer.ingress"}


def test_a_revision_has_no_null_creation_timestamp(api, core):
    apps, labels = core.replace("/api/", "/apis/apps/"), {"app": "a"}
    spec = {"containers": [container()], "nodeSelector": {"no": "node"}}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = named("a") | {"spec": {"selector": {"matchLabels": labels}, "template": template}}
    api.post(f"{apps}/daemonsets", body).ok()
    (revision,) = eventually(lambda: api.items(f"{apps}/controllerrevisions"))
    assert revision["data"]["spec"]["template"]["metadata"] == {"labels": labels}
