import pytest

from tests.support.objects import condition, named, names, replica_set
from tests.support.quotas import impose
from tests.support.waiting import eventually
from tests.support.workloads import Workload, image_of, owners


class Web(Workload):
    def create(self, **options):
        self.post(**options)
        self.finish()

    def sets(self):
        return self.api.items(f"{self.apps}/replicasets")

    def sizes(self):
        return {image_of(each): each["spec"]["replicas"] for each in self.sets()}

    def finish(self):
        def counts():
            status = self.status()
            return {status.get(n) for n in ("replicas", "updatedReplicas", "availableReplicas")}

        self.run_until(lambda: counts() == {self.get()["spec"]["replicas"]})

    def progress(self):
        return condition(self.get(), "Progressing").get("reason")


@pytest.fixture
def web(api, namespace):
    return Web(api, namespace, "Deployment")


def test_a_rolling_update_stays_within_its_bounds(web):
    web.create(replicas=10, strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}})
    web.use("app:2")
    eventually(lambda: web.sizes() == {"app:1": 8, "app:2": 5})
    web.finish()
    assert web.sizes() == {"app:1": 0, "app:2": 10}
    assert web.progress() == "NewReplicaSetAvailable"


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
    eventually(lambda: web.progress() == "ProgressDeadlineExceeded")


def test_a_taken_name_is_counted_as_a_collision(api, apps, web):
    web.create()
    (name,) = names(web.sets())
    api.delete(web.path).ok()
    eventually(lambda: not web.sets())
    api.post(f"{apps}/replicasets", replica_set("other", replicas=0, image="x") | named(name)).ok()
    web.create()
    assert web.status()["collisionCount"] == 1
    assert web.sizes() == {"x": 0, "app:1": 1}


def test_an_orphaned_replica_set_is_adopted_with_its_pods(api, web):
    web.create()
    before = names(web.pods())
    api.delete(web.path, propagationPolicy="Orphan").ok()
    eventually(lambda: api.get(web.path).code == 404)
    web.create()
    assert [owners(each) for each in web.sets()] == [[("Deployment", "web")]]
    assert names(web.pods()) == before


def test_revisions_count_in_64_bits(api, web):
    def numbered(number):
        return {"deployment.kubernetes.io/revision": str(number)}.items()

    web.create()
    path = f"{web.apps}/replicasets/{web.sets()[0]['metadata']['name']}"
    api.patch(path, {"metadata": {"annotations": dict(numbered(2**62))}}).ok()
    eventually(lambda: numbered(2**62) <= web.get()["metadata"]["annotations"].items())
    api.patch(web.path, {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}}).ok()
    eventually(lambda: numbered(2**62 + 1) <= web.get()["metadata"]["annotations"].items())


def test_a_refused_replica_set_and_a_refused_pod_show_in_the_conditions(api, core, web):
    impose(api, core, {"count/replicasets.apps": "0", "pods": "0"})
    web.post()
    eventually(lambda: web.progress() == "ReplicaSetCreateError")
    impose(api, core, {"count/replicasets.apps": "1", "pods": "0"})
    eventually(lambda: condition(web.get(), "ReplicaFailure").get("reason") == "FailedCreate")
    api.delete(f"{core}/resourcequotas/limits").ok()
    web.finish()
    eventually(lambda: not condition(web.get(), "ReplicaFailure"))


def test_the_rollback_annotation_of_older_clients_is_honoured(api, web):
    def ask_for(revision):
        notes = {"deprecated.deployment.rollback.to": revision}
        api.patch(web.path, {"metadata": {"annotations": notes}}).ok()

    web.create()
    web.use("app:2")
    web.finish()
    ask_for("7")
    assert eventually(lambda: web.events("DeploymentRollbackRevisionNotFound")) == [
        "Unable to find the revision to rollback to."
    ]
    ask_for("0")
    assert eventually(lambda: web.events("DeploymentRollback")) == [
        'Rolled back deployment "web" to revision 1'
    ]
    assert image_of(web.get()) == "app:1"
