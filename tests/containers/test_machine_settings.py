"""Containers get the same settings with every containerd, as far as the machine allows them."""

import json
from pathlib import Path

import pytest

from kubeling.runtime.containerd.cni import cni_folder
from kubeling.runtime.containerd.daemon import running_pid
from kubeling.runtime.containerd.layout import Layout
from tests.containers.conftest import isolated_service, start_with_image
from tests.support.objects import pod
from tests.support.programs import run
from tests.support.shells import STAYS, output_of, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

IS_UNIFIED = Path("/sys/fs/cgroup/cgroup.controllers").exists()
SWAP_FILE = "memory.swap.max" if IS_UNIFIED else "memory/memory.memsw.limit_in_bytes"
OLD_PLUGIN = """#!/bin/sh
if [ "$CNI_COMMAND" = VERSION ]; then
  echo '{{"cniVersion": "0.4.0", "supportedVersions": ["0.3.0", "0.3.1", "0.4.0"]}}'
  exit
fi
config=$(/bin/cat)
case $config in *'"cniVersion":"1.'*)
  echo '{{"code": 1, "msg": "incompatible CNI versions"}}'
  exit 1
esac
printf %s "$config" | {plugin}
"""


def guaranteed(memory):
    return {"limits": {"cpu": "1", "memory": memory}, "requests": {"cpu": "1", "memory": memory}}


def test_guaranteed_pods_are_killed_last_if_the_machine_allows(node):
    allows = run("sh", "-c", "echo -999 >/proc/self/oom_score_adj", check=False).returncode == 0
    own, script = Path("/proc/self/oom_score_adj").read_text(), "cat /proc/self/oom_score_adj"
    score = output_of(node, "guaranteed", script, {"resources": guaranteed("64Mi")})
    assert score == ("-997\n" if allows else own)
    assert output_of(node, "best-effort", script) == "1000\n"
    for pid in (node.pid, running_pid(Layout(node.state_dir))):
        assert Path(f"/proc/{pid}/oom_score_adj").read_text() == ("-999\n" if allows else own)


def test_a_container_gets_no_swap_at_any_size(node):
    node.apply(pod("sized", containers=[shell(STAYS, resources=guaranteed("64Mi"))]))
    node.kubectl("wait", "pod/sized", "--for=condition=Ready")

    def read(file):
        return node.kubectl("exec", "sized", "--", "cat", f"/sys/fs/cgroup/{file}", check=False)

    memory_file = "memory.max" if IS_UNIFIED else "memory/memory.limit_in_bytes"
    counts_swap = read(SWAP_FILE).returncode == 0
    for size in (64, 128, 32):
        main = {"name": "main", "resources": guaranteed(f"{size}Mi")}
        patch = json.dumps({"spec": {"containers": [main]}})
        node.kubectl("patch", "pod/sized", "--subresource=resize", f"--patch={patch}")
        limit = f"{size * 2**20}\n"
        eventually(lambda limit=limit: read(memory_file).stdout == limit)
        no_swap = ("0\n" if IS_UNIFIED else limit) if counts_swap else ""
        eventually(lambda no_swap=no_swap: read(SWAP_FILE).stdout == no_swap)
    node.kubectl("delete", "pod/sized")
    if IS_UNIFIED and counts_swap:
        assert output_of(node, "unlimited", f"cat /sys/fs/cgroup/{SWAP_FILE}") == "0\n"


def test_any_user_has_low_ports_and_ping_unless_the_pod_says_otherwise(node):
    script = "cd /proc/sys/net/ipv4; cat ip_unprivileged_port_start ping_group_range"
    assert output_of(node, "open", script).split() == ["0", "0", "2147483647"]
    sysctls = [
        {"name": "net.ipv4.ip_unprivileged_port_start", "value": "1024"},
        {"name": "net.ipv4.ping_group_range", "value": "1 0"},
    ]
    closed = output_of(node, "closed", script, securityContext={"sysctls": sysctls})
    assert closed.split() == ["1024", "1", "0"]


def use_plugins(node, folder, script):
    folder.mkdir()
    for plugin in cni_folder().iterdir():
        (folder / plugin.name).write_text(script.format(plugin=plugin))
        (folder / plugin.name).chmod(0o755)
    node.alter(f"from kubeling.runtime.containerd import cni; cni._FOLDERS = [{str(folder)!r}]")


def test_pods_start_with_plugins_from_before_cni_1(tmp_path):
    with isolated_service(tmp_path / "state") as node:
        use_plugins(node, tmp_path / "cni", OLD_PLUGIN)
        start_with_image(node)
        assert output_of(node, "old", "echo ok") == "ok\n"
        assert node.get("pod", "old")["status"]["podIP"].startswith("10.244.")


def test_a_node_whose_plugins_fail_is_not_called_ready(tmp_path):
    with isolated_service(tmp_path / "state") as node:
        use_plugins(node, tmp_path / "cni", "#!/bin/sh\nexit 1\n")
        refused = node.up("--runtime=containerd", check=False)
        assert refused.returncode == 1
        assert f"{tmp_path}/cni/bridge does not say which versions it speaks" in refused.stderr
