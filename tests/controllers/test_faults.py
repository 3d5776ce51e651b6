import contextlib
from itertools import pairwise

import pytest

from kubeling.controllers.batch.job import JobController
from tests.controllers.batch.jobs import job
from tests.support.api import Api
from tests.support.objects import condition, deployment, is_ready


def test_a_controller_that_raises_is_logged_counted_and_retried(cluster, monkeypatch, caplog):
    def plan(self, key, now):
        if key[1] == "cursed":
            attempts.append(now)
            raise KeyError("a bug")
        return sound(self, key, now)

    def is_complete(name):
        return bool(condition(cluster.get("jobs", name), "Complete"))

    attempts, sound = [], JobController.plan
    with monkeypatch.context() as patch:
        patch.setattr(JobController, "plan", plan)
        cluster.apply([job("cursed"), job("fine"), deployment("web")])
        cluster.advance(minutes=1)
    pauses = [later - earlier for earlier, later in pairwise(attempts)]
    assert pauses == pytest.approx([0.005 * 2**turn for turn in range(13)], abs=1e-4)
    assert is_complete("fine")
    assert is_ready(*cluster.list("pods", labels="app=web"))
    logged = [(record.levelname, record.exc_info[0]) for record in caplog.records]
    assert logged == [("ERROR", KeyError)] * 14
    caplog.clear()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        assert 'workqueue_retries_total{name="job-controller"} 14.0' in api.get("/metrics").text
    cluster.advance(minutes=1)
    assert is_complete("cursed")
