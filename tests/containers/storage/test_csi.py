import contextlib
import json
import os
from signal import SIGSTOP

import pytest

from kubeling.kubelet.volumes.csi.protocol import NodeCapability
from tests.containers.conftest import isolated_service, start_with_image
from tests.support.csi import METHODS, SILENCE, Driver
from tests.support.objects import condition, named, names
from tests.support.shells import await_event
from tests.support.storage import apply_all, bound_pair, loop_device, mounts_below, said, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

STEPS = ["Stage", "Publish", "Expand", "Unpublish", "Unstage"]
IMPATIENT = """
from kubeling.kubelet.volumes.csi import protocol
from kubeling.runtime import mounts
protocol.CALL_SECONDS = protocol.HANDSHAKE_SECONDS = mounts.ANSWER_SECONDS = 2
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with isolated_service(tmp_path_factory.mktemp("csi") / "state") as service:
        service.alter(IMPATIENT)
        start_with_image(service)
        yield service


@pytest.fixture
def install(node, tmp_path):
    """Gives drivers that have yet to be started. In the end, nothing of theirs may be left."""
    with contextlib.ExitStack() as stack:

        def installed(name, **spec):
            kind = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver"}
            node.apply(kind | named(name) | {"spec": {"attachRequired": False} | spec})
            stack.callback((driver := Driver(node, name, tmp_path)).close)
            return driver

        yield installed
        root = node.state_dir / "kubelet"
        eventually(lambda: not mounts_below(root) and not os.listdir(root / "pods"))


def disk(driver, name, attributes=None, source=None, **spec):
    csi = {"driver": driver.name, "volumeHandle": name, "volumeAttributes": attributes or {}}
    return bound_pair(name, csi=csi | (source or {}), **spec)


def the_node(node):
    return node.get("nodes")["items"][0]


def listed(node):
    (csi_node,) = node.get("csinodes")["items"]
    return {each["name"]: each for each in csi_node["spec"]["drivers"] or ()}


def grow(node, name):
    """As a resizer does."""
    node.kubectl("patch", "pv", name, '--patch={"spec": {"capacity": {"storage": "2Gi"}}}')


def await_size(node, name):
    eventually(lambda: node.get("pvc", name)["status"]["capacity"] == {"storage": "2Gi"})


def figures(node, name):
    path = f"/api/v1/nodes/{the_node(node)['metadata']['name']}/proxy/stats/summary"
    pods = json.loads(node.kubectl("get", "--raw", path).stdout)["pods"]
    return [each for pod in pods if pod["podRef"]["name"] == name for each in pod.get("volume", ())]


def test_a_driver_is_listed_while_its_socket_is_there_unless_it_is_too_old(node, install):
    driver, old = install("listed.test"), install("old.test")
    old.versions = ["0.3.0"]
    for each in (driver, old):
        each.start()
    assert eventually(lambda: driver.requests("NotifyRegistrationStatus"))[0].plugin_registered
    assert "version 1" in eventually(lambda: old.requests("NotifyRegistrationStatus"))[0].error
    entry = {"nodeID": "id-1", "topologyKeys": ["listed.test/rack"], "allocatable": {"count": 9}}
    assert listed(node) == {"listed.test": {"name": "listed.test"} | entry}
    meta = the_node(node)["metadata"]
    assert meta["labels"]["listed.test/rack"] == "r1"
    assert meta["annotations"]["csi.volume.kubernetes.io/nodeid"] == '{"listed.test":"id-1"}'
    driver.stop()
    eventually(lambda: not listed(node))


def test_a_disk_is_attached_staged_published_measured_expanded_and_given_back(node, install):
    tokens = [{"audience": "vault"}]
    driver = install("whole.test", attachRequired=True, podInfoOnMount=True, tokenRequests=tokens)
    driver.start()
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "hush"}} | named("s")
    reference = {"namespace": "default", "name": "s"}
    source = {f"node{step}SecretRef": reference for step in ("Stage", "Publish", "Expand")}
    volume = disk(driver, "whole", {"a": "b"}, source | {"fsType": "ext4"}, mountOptions=["sync"])
    first = user("first", "stat -c %g /data", "whole", securityContext={"fsGroup": 77})
    apply_all(node, secret, *volume, first, user("second", source="whole"))
    in_use = eventually(lambda: the_node(node)["status"].get("volumesInUse"))
    assert (in_use, driver.changes()) == (["kubernetes.io/csi/whole.test^whole"], [])
    (attachment,) = eventually(lambda: names(node.get("volumeattachments")["items"]))
    done = json.dumps({"status": {"attached": True, "attachmentMetadata": {"lun": "3"}}})
    node.kubectl("patch", "volumeattachment", attachment, "--subresource=status", "--patch", done)
    assert (said(node, "first"), said(node, "second")) == (["77"], [])
    (measured,) = figures(node, "first")
    assert (measured["pvcRef"]["name"], measured["usedBytes"]) == ("whole", 30)
    grow(node, "whole")
    await_size(node, "whole")
    node.kubectl("delete", "pods", "first", "second")
    eventually(lambda: not node.get("volumeattachments")["items"])
    assert "volumesInUse" not in the_node(node)["status"]
    assert driver.changes() == STEPS
    targets = {request.target_path for request in driver.requests("NodePublishVolume")}
    assert len(targets) == 2
    stage, publish, expand = (
        driver.requests(f"Node{step}Volume")[0] for step in ("Stage", "Publish", "Expand")
    )
    for request in (stage, publish, expand):
        mount = request.volume_capability.mount
        assert (mount.fs_type, mount.mount_flags) == ("ext4", ["sync"])
        assert request.staging_target_path.endswith("/globalmount")
        assert request.secrets == {"key": "hush"}
    assert stage.publish_context == publish.publish_context == {"lun": "3"}
    context = {key.rpartition("/")[2]: value for key, value in publish.volume_context.items()}
    assert (context["a"], context["pod.namespace"]) == ("b", "default")
    assert json.loads(context["serviceAccount.tokens"])["vault"]["token"]
    assert expand.capacity_range.required_bytes == 2 << 30
    assert expand.volume_path in targets


def test_every_call_is_made_again_after_a_fault(node, install):
    drivers = {}
    for fault in ("INTERNAL", "ABORTED", SILENCE):
        driver = drivers[fault.lower()] = install(f"{fault.lower()}.test")
        methods = METHODS if fault == "INTERNAL" else [f"Node{step}Volume" for step in STEPS]
        driver.faults = {method: [fault] for method in methods}
        driver.start()
    for name, driver in drivers.items():
        apply_all(node, *disk(driver, name), user(name, "echo kept >/data/f"))
    for name in drivers:
        said(node, name)
        grow(node, name)
    await_event(node, "internal", "rpc error: code = Internal desc = injected")
    assert figures(node, "internal") == []
    for name in drivers:
        await_size(node, name)
        assert not condition(node.get("pvc", name), "NodeResizeError")
        eventually(lambda name=name: figures(node, name))
    node.kubectl("delete", "pods", *drivers)
    for name, driver in drivers.items():
        eventually(lambda driver=driver: len(driver.requests("NodeUnstageVolume")) > 1)
        assert driver.changes() == STEPS
        assert all(len(driver.requests(f"Node{step}Volume")) > 1 for step in STEPS)
        assert not any(driver.faults.values())
        assert (driver.data / name / "f").read_text() == "kept\n"


def test_what_was_refused_needs_no_undoing_but_what_went_unanswered_does(node, install):
    refusing, silent = install("refusing.test"), install("silent.test")
    for name, driver, fault in (("no", refusing, "NOT_FOUND"), ("mute", silent, SILENCE)):
        driver.faults["NodeStageVolume"] = [fault] * 99
        driver.start()
        apply_all(node, *disk(driver, name), user(name))
    eventually(lambda: refusing.changes() and silent.changes())
    node.kubectl("delete", "pods", "no", "mute")
    eventually(lambda: silent.changes()[-1] == "Unstage")
    assert refusing.changes() == ["Stage"]


def test_not_found_undoes_nothing(node, install):
    driver = install("forgetful.test")
    driver.start()
    apply_all(node, *disk(driver, "forgotten"), user("forgotten"))
    said(node, "forgotten")
    driver.faults = {f"Node{step}Volume": ["NOT_FOUND"] for step in ("Unpublish", "Unstage")}
    node.kubectl("delete", "pod", "forgotten")
    assert len(driver.requests("NodeUnpublishVolume")) == 2
    eventually(lambda: len(driver.requests("NodeUnstageVolume")) == 2)


def test_what_already_exists_in_another_form_is_undone(node, install):
    driver = install("exists.test")
    driver.faults["NodePublishVolume"] = ["ALREADY_EXISTS"] * 99
    driver.start()
    apply_all(node, *disk(driver, "exists"), user("exists"))
    await_event(node, "exists", "AlreadyExists")
    node.kubectl("delete", "pod", "exists")
    eventually(lambda: driver.changes() == ["Stage", "Publish", "Unpublish", "Unstage"])


@pytest.mark.parametrize("code", ["FAILED_PRECONDITION", "UNIMPLEMENTED"])
def test_an_expansion_that_must_not_be_retried_waits_for_the_volume_to_leave(node, install, code):
    name = code.lower().replace("_", "-")
    driver = install(f"{name}.test")
    driver.faults["NodeExpandVolume"] = [code]
    driver.start()
    apply_all(node, *disk(driver, name), user(name))
    said(node, name)
    grow(node, name)
    eventually(lambda: condition(node.get("pvc", name), "NodeResizeError"))
    node.apply(user("joiner", source=name))
    said(node, "joiner")
    node.kubectl("delete", "pods", name, "joiner")
    assert len(driver.requests("NodeExpandVolume")) == 1
    assert node.get("pvc", name)["status"]["capacity"] == {"storage": "1Gi"}
    eventually(lambda: driver.changes()[-1] == "Unstage")
    node.apply(user(name))
    await_size(node, name)
    node.kubectl("delete", "pod", name)


def test_figures_that_are_not_implemented_are_asked_for_once(node, install):
    driver = install("unmeasured.test")
    driver.faults["NodeGetVolumeStats"] = ["UNIMPLEMENTED"]
    driver.start()
    apply_all(node, *disk(driver, "unmeasured"), user("unmeasured"))
    said(node, "unmeasured")
    assert figures(node, "unmeasured") == figures(node, "unmeasured") == []
    assert len(driver.requests("NodeGetVolumeStats")) == 1
    node.kubectl("delete", "pod", "unmeasured")


def test_block_and_inline_volumes(node, install, tmp_path):
    driver = install("kinds.test", volumeLifecycleModes=["Persistent", "Ephemeral"])
    driver.capabilities += [
        NodeCapability.SINGLE_NODE_MULTI_WRITER,
        NodeCapability.VOLUME_MOUNT_GROUP,
    ]
    driver.start()
    use = {"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}
    inline = {"csi": {"driver": driver.name, "fsType": "ext4"}}
    with loop_device(tmp_path / "raw") as device:
        apply_all(
            node,
            *disk(driver, "block", {"device": device}, volumeMode="Block"),
            user("block", "echo written >/dev/data; sync", use=use),
            user("inline", "stat -c %g /data", inline, securityContext={"fsGroup": 77}),
            user("unknown", source={"csi": {"driver": "unknown.test"}}),
        )
        assert (said(node, "block"), said(node, "inline")) == ([], ["0"])
        await_event(node, "unknown", 'volume mode "Ephemeral" not supported')
        node.kubectl("delete", "pods", "block", "inline", "unknown")
    assert (tmp_path / "raw").read_bytes().startswith(b"written\n")
    by_volume = {each.volume_id: each for each in driver.requests("NodePublishVolume")}
    block, (inline,) = by_volume.pop("block"), by_volume.values()
    assert block.volume_capability.HasField("block")
    assert block.volume_capability.access_mode.mode == 7
    assert inline.volume_capability.mount.volume_mount_group == "77"
    assert inline.staging_target_path == ""


def test_a_pod_goes_when_its_mount_has_died_with_its_driver(node, install):
    driver = install("dead.test")
    driver.start()
    apply_all(node, *disk(driver, "dead", {"fuse": ""}), user("dead", "echo kept >/data/f"))
    said(node, "dead")
    driver.shares["dead"].kill()
    driver.stop()
    node.kubectl("delete", "pod", "dead", "--timeout=30s")
    assert mounts_below(node.state_dir / "kubelet") == []
    driver.start()
    eventually(lambda: driver.changes() == ["Stage", "Publish", "Unpublish", "Unstage"])
    assert (driver.data / "dead" / "f").read_text() == "kept\n"


def test_a_pod_goes_though_it_is_stuck_on_a_mount_that_hangs(node, install):
    driver = install("hung.test")
    driver.start()
    writer = user("hung", "exec 3>/data/f; echo kept >&3")  # closing it will wait for the server
    apply_all(node, *disk(driver, "hung", {"fuse": ""}), writer)
    said(node, "hung")
    driver.shares["hung"].server.send_signal(SIGSTOP)
    node.kubectl("delete", "pod", "hung", "--wait=false")
    eventually(lambda: not node.get("pods", "--request-timeout=5s")["items"])
    assert (driver.data / "hung" / "f").read_text() == "kept\n"


def test_mounts_are_found_again_after_a_crash(node, install):
    driver = install("crash.test")
    driver.start()
    pods = [user(name, source="crash") for name in ("stays", "goes")]
    apply_all(node, *disk(driver, "crash"), *pods)
    assert said(node, "stays") == said(node, "goes") == []
    driver.stop()
    node.kubectl("delete", "pod", "goes", "--force")
    node.end()
    node.up()
    driver.start()
    eventually(lambda: "Unpublish" in driver.changes())
    node.kubectl("exec", "stays", "--", "touch", "/data/alive")
    assert (driver.data / "crash" / "alive").exists()
    assert "Unstage" not in driver.changes()
    node.kubectl("delete", "pod", "stays")
    assert driver.changes()[-2:] == ["Unpublish", "Unstage"]


def test_the_usual_kubelet_directory_is_this_clusters_own_and_shares_its_mounts(node):
    mount = {"name": "data", "mountPath": "/data", "mountPropagation": "Bidirectional"}
    use = {"volumeMounts": [mount], "securityContext": {"privileged": True}}
    source = {"hostPath": {"path": "/var/lib/kubelet/plugins/x", "type": "DirectoryOrCreate"}}
    node.apply(user("plugin", "mkdir /data/m; mount -t tmpfs none /data/m", source, use))
    said(node, "plugin")
    assert mounts_below(root := node.state_dir / "kubelet") == [root / "plugins/x/m"]


def test_down_is_not_held_up_by_a_mount_that_hangs(node, tmp_path):
    """Comes last, since it ends the cluster."""
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver"}
    node.apply(kind | named("down.test") | {"spec": {"attachRequired": False}})
    with contextlib.closing(driver := Driver(node, "down.test", tmp_path)):
        driver.start()
        apply_all(node, *disk(driver, "down", {"fuse": ""}), user("down", "exec 3>/data/f"))
        said(node, "down")
        driver.shares["down"].server.send_signal(SIGSTOP)
        node.kubeling("down", "--delete", timeout=60)
        assert not node.state_dir.exists()
    assert (tmp_path / "down" / "f").exists()
