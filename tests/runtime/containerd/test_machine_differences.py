"""What Kubeling asks of containerd follows from what the machine has."""

import tomllib

import pytest

from kubeling.runtime.containerd import host
from kubeling.runtime.containerd.cgroups import Cgroups, Limits
from kubeling.runtime.containerd.configs import cri_resources
from kubeling.runtime.containerd.daemon_files import write_daemon_files
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from tests.support.service import plant

POD = {"metadata": {"namespace": "n", "name": "p", "uid": "1"}, "spec": {"containers": []}}


@pytest.mark.parametrize(("score_file", "is_restricted"), [("score", False), ("no/score", True)])
def test_oom_scores_are_restricted_only_where_the_kernel_refuses(
    tmp_path, monkeypatch, score_file, is_restricted
):
    monkeypatch.setattr(host, "_OOM_SCORE", tmp_path / score_file)
    host.outlast_pods()
    (layout := Layout(tmp_path)).home.mkdir()
    write_daemon_files(layout, ContainerdConfiguration())
    cri = tomllib.loads(layout.config.read_text())["plugins"]["io.containerd.grpc.v1.cri"]
    assert cri["restrict_oom_score_adj"] is is_restricted


@pytest.mark.parametrize(
    ("files", "swap"),
    [
        (["memory/{}/memory.memsw.limit_in_bytes"], (4096, None)),
        (["memory/{}/memory.limit_in_bytes"], (0, None)),
        (["cgroup.controllers", "{}/memory.swap.max"], (0, "0")),
        (["cgroup.controllers", "{}/memory.max"], (0, None)),
    ],
)
def test_swap_is_forbidden_where_the_kernel_counts_it(tmp_path, files, swap):
    group = Cgroups(["top"], mount=tmp_path).of_pod(POD)
    plant(tmp_path, {name.format(group): b"" for name in files})
    asked = cri_resources(Cgroups(["top"], mount=tmp_path), POD, Limits(memory=4096))
    in_version_2 = asked.get("unified", {}).get("memory.swap.max")
    assert (asked.get("memory_swap_limit_in_bytes", 0), in_version_2) == swap
