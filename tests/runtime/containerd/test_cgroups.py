"""Version 2's files, in a plain folder. tests/containers uses the version that the machine has."""

from kubeling.runtime.containerd.cgroups import Cgroups
from tests.support.objects import container, pod


def test_a_pod_gets_its_limits_below_its_qos_class(tmp_path):
    for folder in (tmp_path, tmp_path / "k", tmp_path / "k/burstable"):
        folder.mkdir(exist_ok=True)
        (folder / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
    resources = {"requests": {"cpu": "1"}, "limits": {"cpu": "1500m", "memory": "64Mi"}}
    unlimited = container("side", resources={"requests": {"cpu": "1"}, "limits": {"cpu": "1"}})
    cgroups = Cgroups(["k"], most_pids=100, mount=tmp_path)
    for uid, others in (("1", []), ("2", [unlimited])):
        both = pod(
            "p", containers=[container(resources=resources), *others], overhead={"cpu": "1m"}
        )
        both["metadata"]["uid"] = uid
        cgroups.limit_pod(both)

    def files(folder):
        found = (tmp_path / folder).iterdir()
        return {f.name: f.read_text() for f in found if f.is_file() and "controllers" not in f.name}

    assert files("k/burstable/pod1") == {
        "cpu.weight": "40",
        "cpu.max": "150100 100000",
        "memory.max": str(64 << 20),
        "pids.max": "100",
    }
    assert files("k/burstable/pod2")["memory.max"] == "max"
    assert files("k/burstable") == {
        "cgroup.subtree_control": "+cpu +memory +pids",
        "cpu.weight": str(40 + 79),
    }
    assert sorted(cgroups.pod_uids()) == ["1", "2"]
