"""`kubeling up` with `--clock virtual` and `--seed`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.objects import deployment, named, pod
from tests.support.service import Service
from tests.support.waiting import eventually


def sim(service, *words):
    return service.kubeling("sim", *words).stdout.strip()


def uids(service):
    return [(p["metadata"]["uid"], p["spec"]["nodeName"]) for p in service.get("pods")["items"]]


def test_the_clock_goes_on_from_where_it_stood_after_a_crash_and_a_restore(service, tmp_path):
    service.up("--clock=virtual", "--seed=1")
    service.apply(pod("first"))
    assert sim(service, "advance", "400d") == "2031-02-05T00:00:00Z"
    service.kubeling("backup", tmp_path / "backup")
    service.end()
    assert "The last start had `--seed 1`" in service.up().stdout
    assert "virtual, at 2031-02-05T00:00:00Z" in service.kubeling("status").stdout
    assert sim(service, "advance", "1h") == "2031-02-05T01:00:00Z"
    service.kubeling("down")
    service.kubeling("restore", tmp_path / "backup")
    service.up()
    assert sim(service, "advance", "0s") == "2031-02-05T00:00:00Z"
    assert service.get("pod", "first")["status"]["phase"] == "Running"


def test_a_seed_repeats_a_run_but_never_a_uid_within_one(service, tmp_path):
    def play(each):
        each.up("--clock=virtual", "--seed=7", "--nodes=3")
        each.apply(
            {"apiVersion": "v1", "kind": "List", "items": [deployment(n, replicas=9) for n in "ab"]}
        )
        sim(each, "settle")
        return uids(each)

    twin = Service(tmp_path / "twin")
    try:
        assert play(twin) == play(service)
    finally:
        twin.kubeling("down")
    service.kubeling("down")
    service.up("--seed=7")
    service.apply(deployment("c", replicas=9))
    sim(service, "settle")
    everything = service.get("all,nodes,namespaces,leases,clusterroles,events", "-A")["items"]
    found = [each["metadata"]["uid"] for each in everything]
    assert len(set(found)) == len(found)


def test_a_fork_of_a_stored_cluster_changes_nothing_there_and_ends_with_it(service):
    service.up("--runtime=simulated")
    service.apply(deployment("web"))
    fork = Service(service.state_dir)
    fork.kubeconfig = sim(service, "fork")
    fork.kubectl("scale", "deployment/web", "--replicas=3")
    fork.kubectl("rollout", "status", "deployment/web")
    assert (len(uids(fork)), len(uids(service))) == (3, 1)
    service.kubeling("down")
    assert "no such file" in fork.kubectl("get", "pods", check=False).stderr


def test_a_cluster_keeps_its_kind_of_clock_and_takes_no_other_machine(service):
    service.up("--clock=virtual")
    assert "virtual clock" in service.kubeling("token", check=False).stderr
    service.kubeling("down")
    assert "on the virtual clock" in service.up("--clock=real", check=False).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--clock=virtual", "--etcd=http://127.0.0.1:1"], "no virtual clock"),
        (["--seed=1", "--etcd=http://127.0.0.1:1"], "no --seed"),
        (["--pretend", "--runtime=containerd"], "--pretend is for simulated pods"),
    ],
)
def test_what_cannot_be_simulated_is_refused(service, flags, words):
    assert words in service.up(*flags, check=False).stderr
    assert not (service.state_dir / "cluster.json").exists()


def test_a_crash_in_mid_jump_leaves_the_clock_where_it_had_come(service):
    service.up("--clock=virtual", "--seed=1")
    sim(service, "script", "app", "--run-for=1m")
    template = {"spec": pod("p", restartPolicy="Never")["spec"]}
    spec = {"schedule": "@hourly", "jobTemplate": {"spec": {"template": template}}}
    service.apply({"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec, **named("hourly")})
    with ThreadPoolExecutor() as pool:
        pool.submit(service.kubeling, "sim", "advance", "300000d", check=False)
        (job, *_) = eventually(lambda: service.get("jobs")["items"])
        service.end()
    assert "The last start had `kubeling sim script`" in service.up().stdout
    assert job["metadata"]["creationTimestamp"] <= sim(service, "advance", "0s") < "2031"
