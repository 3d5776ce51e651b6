"""Neither server has a kubelet, so a pod is ready only when the test says so."""

import pytest

from tests.support.objects import condition, deployment, is_ready, names
from tests.support.waiting import eventually

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


class Web:
    def __init__(self, api, core, apps):
        self.api, self.core, self.apps = api, core, apps

    def create(self, **options):
        unscheduled = {"schedulerName": "nobody"}
        self.api.post(
            f"{self.apps}/deployments", deployment("web", pod_spec=unscheduled, **options)
        ).ok()
        self.finish()

    def get(self):
        return self.api.get(f"{self.apps}/deployments/web").ok()

    def change(self, **spec):
        self.api.patch(f"{self.apps}/deployments/web", {"spec": spec}, "strategic").ok()

    def use(self, image):
        self.change(template={"spec": {"containers": [{"name": "main", "image": image}]}})

    def sizes(self):
        sets = self.api.items(f"{self.apps}/replicasets")
        return {
            s["spec"]["template"]["spec"]["containers"][0]["image"]: s["spec"]["replicas"]
            for s in sets
        }

    def finish(self):
        def step():
            for name in names(p for p in self.api.items(f"{self.core}/pods") if not is_ready(p)):
                self.api.patch(f"{self.core}/pods/{name}/status", READY)
            web = self.get()
            seen = web["status"].get("observedGeneration") == web["metadata"]["generation"]
            counts = {
                web["status"].get(n) for n in ("replicas", "updatedReplicas", "availableReplicas")
            }
            return seen and counts == {web["spec"]["replicas"]}

        eventually(step)


@pytest.fixture
def web(api, core, apps):
    return Web(api, core, apps)


def test_a_rolling_update_stays_within_its_bounds(web):
    web.create(replicas=10, strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}})
    web.use("app:2")
    eventually(lambda: web.sizes() == {"app:1": 8, "app:2": 5})
    web.finish()
    assert web.sizes() == {"app:1": 0, "app:2": 10}
    assert condition(web.get(), "Progressing")["reason"] == "NewReplicaSetAvailable"


def test_scaling_in_mid_rollout_is_proportional(web):
    web.create(replicas=10, strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}})
    web.use("app:2")
    eventually(lambda: web.sizes() == {"app:1": 8, "app:2": 5})
    web.change(replicas=30)
    eventually(lambda: web.sizes() == {"app:1": 20, "app:2": 13})


def test_recreate_waits_until_the_old_pods_are_gone(api, core, web):
    web.create(strategy={"type": "Recreate"})
    (old,) = names(api.items(f"{core}/pods"))
    api.post(
        f"{core}/pods/{old}/binding", {"metadata": {"name": old}, "target": {"name": "n"}}
    ).ok()
    web.use("app:2")
    eventually(lambda: not web.get()["status"].get("replicas"))
    assert web.sizes() == {"app:1": 0}
    api.delete(f"{core}/pods/{old}", gracePeriodSeconds=0).ok()
    eventually(lambda: web.sizes() == {"app:1": 0, "app:2": 1})


def test_undo_reuses_the_old_replica_set_as_a_new_revision(web, kubectl):
    web.create()
    web.use("app:2")
    web.finish()
    kubectl("rollout", "undo", "deployment/web")
    web.finish()
    assert web.sizes() == {"app:1": 1, "app:2": 0}
    assert web.get()["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "3"


def test_a_paused_deployment_scales_but_does_not_roll(web):
    web.create()
    web.change(paused=True)
    web.use("app:2")
    web.change(replicas=2)
    eventually(lambda: web.sizes() == {"app:1": 2})
    web.change(paused=False)
    web.finish()
    assert web.sizes() == {"app:1": 0, "app:2": 2}


def test_history_is_pruned(web):
    web.create(revisionHistoryLimit=1)
    for image in ("app:2", "app:3"):
        web.use(image)
        web.finish()
    eventually(lambda: web.sizes() == {"app:2": 0, "app:3": 1})


def test_a_stuck_rollout_passes_its_deadline(web):
    web.create(progressDeadlineSeconds=1)
    web.use("app:2")
    eventually(lambda: condition(web.get(), "Progressing")["reason"] == "ProgressDeadlineExceeded")
