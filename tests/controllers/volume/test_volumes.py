import contextlib
import hashlib
import subprocess

import pytest

from kubeling.controllers.volume.recycler import recycler_pod
from tests.support.api import Api
from tests.support.objects import names, pod
from tests.support.waiting import eventually

VOLUMES, STORAGE = "/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1"
DRIVER = "disks.example.com"
ATTACHES = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}


class Place:
    """A namespace, with a storage class, volumes and nodes whose names begin with its name."""

    def __init__(self, api, namespace, leaving):
        self.api, self.name, self._leaving = api, namespace, leaving
        self.core = f"/api/v1/namespaces/{namespace}"
        self.claims = f"{self.core}/persistentvolumeclaims"

    def create(self, path, name, **body):
        meta = {"name": name} | body.pop("metadata", {})
        self._leaving.callback(self.api.delete, f"{path}/{name}", gracePeriodSeconds=0)
        return self.api.post(path, {"metadata": meta} | body).ok()

    def add_class(self, provisioner=DRIVER, **fields):
        self.create(f"{STORAGE}/storageclasses", self.name, provisioner=provisioner, **fields)

    def add_volume(self, name, size="1Gi", metadata=None, policy="Retain", **spec):
        if not spec.keys() & {"csi", "nfs", "hostPath"}:
            spec["hostPath"] = {"path": "/nowhere/data"}
        spec = self._common() | {"capacity": {"storage": size}} | spec
        spec["persistentVolumeReclaimPolicy"] = policy
        self.create(VOLUMES, f"{self.name}-{name}", metadata=metadata or {}, spec=spec)
        eventually(lambda: "uid" in spec.get("claimRef", ()) or self.phase(name) != "Pending")

    def claim_spec(self, size="1Gi", **spec):
        return self._common() | {"resources": {"requests": {"storage": size}}} | spec

    def add_claim(self, name, **spec):
        return self.create(self.claims, name, spec=self.claim_spec(**spec))

    def add_user(self, name, claim, **spec):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
        self.create(f"{self.core}/pods", name, spec=pod(name, volumes=volumes, **spec)["spec"])

    def add_disk(self, **spec):
        self.add_volume("disk", csi={"driver": DRIVER, "volumeHandle": self.name}, **spec)
        self.add_claim("data", **spec)
        self.bound("data")

    def volume(self, name):
        return self.api.get(f"{VOLUMES}/{self.name}-{name}").ok()

    def claim(self, name):
        return self.api.get(f"{self.claims}/{name}").ok()

    def phase(self, volume):
        return self.volume(volume)["status"]["phase"]

    def bound(self, claim):
        """Waits, and gives the short name of its volume."""
        eventually(lambda: self.claim(claim)["status"]["phase"] == "Bound")
        return self.claim(claim)["spec"]["volumeName"].removeprefix(f"{self.name}-")

    def release(self, volume):
        self.add_claim(volume, volumeName=f"{self.name}-{volume}")
        self.bound(volume)
        self.api.delete(f"{self.claims}/{volume}").ok()

    def hears(self, reason, message):
        def told():
            events = self.api.items(f"{self.core}/events")
            assert message in [each["message"] for each in events if each["reason"] == reason]
            return True

        eventually(told, seconds=30)

    def attachments(self):
        """Their paths, by node."""
        return {
            each["spec"]["nodeName"]: f"{STORAGE}/volumeattachments/{each['metadata']['name']}"
            for each in self.api.items(f"{STORAGE}/volumeattachments")
            if each["spec"]["source"].get("persistentVolumeName") == f"{self.name}-disk"
        }

    def report(self, path, **status):
        self.api.patch(f"{path}/status", {"status": status}).ok()

    def _common(self):
        return {"storageClassName": self.name, "accessModes": ["ReadWriteOnce"]}


@pytest.fixture
def place(api, namespace):
    with contextlib.ExitStack() as leaving:
        yield Place(api, namespace, leaving)


@pytest.fixture
def simulated(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield Place(api, "default", contextlib.ExitStack())


def test_a_claim_takes_the_smallest_volume_that_suits_it(place):
    place.add_volume("small", "1Gi")
    place.add_volume("large", "9Gi")
    place.add_volume("fitting", "3Gi")
    place.add_volume("labelled", "5Gi", {"labels": {"tier": "gold"}})
    place.add_volume("block", "2Gi", volumeMode="Block")
    place.add_volume("foreign", "2Gi", storageClassName=f"{place.name}-other")
    place.add_volume("read-only", "2Gi", accessModes=["ReadOnlyMany"])
    place.add_volume("versatile", "2Gi", accessModes=["ReadWriteOnce", "ReadWriteMany"])
    place.add_volume("kept", "2Gi", claimRef={"namespace": place.name, "name": "heir"})
    made = place.add_claim("plain", size="2Gi")
    assert place.bound("plain") == "fitting"
    claim, volume = place.claim("plain"), place.volume("fitting")
    assert claim["status"]["capacity"] == {"storage": "3Gi"}
    chosen = {"pv.kubernetes.io/bound-by-controller": "yes"}
    assert claim["metadata"]["annotations"].items() >= chosen.items()
    assert (volume["metadata"]["annotations"], volume["status"]["phase"]) == (chosen, "Bound")
    assert volume["spec"]["claimRef"]["uid"] == made["metadata"]["uid"]
    place.add_claim("choosy", selector={"matchLabels": {"tier": "gold"}})
    place.add_claim("heir")
    assert (place.bound("choosy"), place.bound("heir")) == ("labelled", "kept")
    assert "annotations" not in place.volume("kept")["metadata"]


def test_a_claim_that_cannot_be_bound_says_why(place):
    place.add_volume("small")
    small = f"{place.name}-small"
    place.add_claim("greedy", size="2Gi", volumeName=small)
    refusal = f'Cannot bind to requested volume "{small}": requested PV is too small'
    place.hears("VolumeMismatch", refusal)
    place.add_claim("first")
    place.bound("first")
    place.add_claim("second", volumeName=small)
    place.hears("FailedBinding", f'volume "{small}" already bound to a different claim.')
    place.add_class("kubernetes.io/no-provisioner")
    place.add_claim("late", storageClassName=f"{place.name}-no")
    place.hears("ProvisioningFailed", f'storageclass.storage.k8s.io "{place.name}-no" not found')
    place.add_claim("later")
    place.hears("ProvisioningFailed", "no volume plugin matched name: kubernetes.io/no-provisioner")


def test_a_retained_volume_is_not_bound_again_until_it_is_freed(place):
    place.add_volume("data")
    place.release("data")
    eventually(lambda: place.phase("data") == "Released")
    name = f"{place.name}-data"
    place.add_claim("data", volumeName=name)
    place.hears("FailedBinding", f'volume "{name}" already bound to a different claim.')
    place.api.delete(f"{place.claims}/data").ok()
    eventually(lambda: place.api.get(f"{place.claims}/data").code == 404)
    place.api.patch(f"{VOLUMES}/{name}", {"spec": {"claimRef": None}}).ok()
    eventually(lambda: place.phase("data") == "Available")
    place.add_claim("next")
    assert place.bound("next") == "data"
    place.api.delete(f"{VOLUMES}/{name}").ok()
    place.api.patch(f"{VOLUMES}/{name}", {"metadata": {"finalizers": None}}).ok()
    place.hears(
        "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"
    )
    assert place.claim("next")["status"] == {"phase": "Lost"}


def test_a_reclaim_that_cannot_be_done_fails_with_the_reason(place):
    disk = {"driver": DRIVER, "volumeHandle": "unused"}
    place.add_volume("path", policy="Delete")
    place.add_volume("share", policy="Delete", nfs={"server": "nfs.invalid", "path": "/"})
    place.add_volume("recycled", policy="Recycle", csi=disk)
    place.add_volume("driven", policy="Delete", csi=disk)
    reasons = {
        "path": "host_path deleter only supports /tmp/.+ but received provided /nowhere/data",
        "share": f'error getting deleter volume plugin for volume "{place.name}-share": '
        "no deletable volume plugin matched",
        "recycled": "No recycler plugin found for the volume!",
    }
    for name in ("driven", *reasons):
        place.release(name)
    for name, reason in reasons.items():
        eventually(lambda name=name: place.phase(name) == "Failed")
        assert place.volume(name)["status"]["message"] == reason
    assert place.phase("driven") == "Released"


def test_a_recycled_volume_is_available_once_a_pod_has_emptied_it(place):
    place.add_volume("data", policy="Recycle")
    place.release("data")
    path = f"/api/v1/namespaces/default/pods/recycler-for-{place.name}-data"
    recycler = eventually(lambda: place.api.get(path).ok())
    assert recycler["spec"]["volumes"][0]["hostPath"]["path"] == "/nowhere/data"
    assert place.phase("data") == "Released"
    place.report(path, phase="Succeeded")
    eventually(lambda: place.phase("data") == "Available" and place.api.get(path).code == 404)


def test_a_provisioner_is_asked_once_a_node_is_chosen_and_a_resizer_when_it_must_grow(place):
    place.add_class(volumeBindingMode="WaitForFirstConsumer", allowVolumeExpansion=True)
    place.add_volume(
        "idle", volumeAttributesClassName="fast", csi={"driver": DRIVER, "volumeHandle": "1"}
    )
    made = place.add_claim("data", volumeAttributesClassName="fast")
    place.hears("WaitForFirstConsumer", "waiting for first consumer to be created before binding")
    path, prefix = f"{place.claims}/data", "volume.kubernetes.io"
    place.api.patch(path, {"metadata": {"annotations": {f"{prefix}/selected-node": "a"}}}).ok()
    asked = (f"{prefix}/storage-provisioner", DRIVER)
    eventually(lambda: asked in place.claim("data")["metadata"]["annotations"].items())
    reference = {field: made["metadata"][field] for field in ("namespace", "name", "uid")}
    disk = {"driver": DRIVER, "volumeHandle": "2"}
    place.add_volume("made", claimRef=reference, volumeAttributesClassName="fast", csi=disk)
    assert place.bound("data") == "made"
    assert place.claim("data")["status"]["currentVolumeAttributesClassName"] == "fast"
    provisioned = {"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}}
    place.add_volume("surplus", metadata=provisioned, policy="Delete", claimRef=reference)
    eventually(lambda: place.phase("surplus") == "Released")
    place.api.patch(path, {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}).ok()
    place.hears("ExternalExpanding", "waiting for an external controller to expand this PVC")


def test_an_ephemeral_volume_gets_a_claim_that_goes_with_its_pod(place):
    template = {"metadata": {"labels": {"use": "scratch"}}, "spec": place.claim_spec()}
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": template}}]
    place.add_claim("b-tmp")
    for name in "ab":
        place.api.post(f"{place.core}/pods", pod(name, volumes=volumes)).ok()
    meta = eventually(lambda: place.claim("a-tmp"))["metadata"]
    assert (meta["labels"], meta["ownerReferences"][0]["name"]) == ({"use": "scratch"}, "a")
    why = f"PVC {place.name}/b-tmp was not created for pod {place.name}/b (pod is not owner)"
    place.hears("FailedBinding", f"ephemeral volume tmp: {why}")
    place.api.delete(f"{place.core}/pods").ok()
    eventually(lambda: names(place.api.items(place.claims)) == ["b-tmp"])


def test_a_single_writer_disk_moves_only_after_it_is_unmounted_and_detached(place):
    first, second = (f"{place.name}-{each}" for each in "ab")
    for node in (first, second):
        place.create("/api/v1/nodes", node, metadata={"annotations": ATTACHES})
    node, unique = f"/api/v1/nodes/{first}", f"kubernetes.io/csi/{DRIVER}^{place.name}"
    place.add_disk()
    place.add_user("old", "data", nodeName=first)
    attachment = eventually(place.attachments)[first]
    assert attachment.endswith(hashlib.sha256(f"{place.name}{DRIVER}{first}".encode()).hexdigest())
    place.report(attachment, attached=True)
    about = f'for volume "{place.name}-disk"'
    place.hears("SuccessfulAttachVolume", f"AttachVolume.Attach succeeded {about} ")
    listed = eventually(lambda: place.api.get(node).ok()["status"].get("volumesAttached"))
    assert listed == [{"name": unique, "devicePath": ""}]
    place.report(node, volumesInUse=[unique])
    place.add_user("new", "data", nodeName=second)
    refusal = f"Multi-Attach error {about} Volume is already used by pod(s) old"
    place.hears("FailedAttachVolume", refusal)
    place.api.delete(f"{place.core}/pods/old", gracePeriodSeconds=0).ok()
    assert list(place.attachments()) == [first]
    place.report(node, volumesInUse=None)
    eventually(lambda: list(place.attachments()) == [second])
    assert "volumesAttached" not in place.api.get(node).ok()["status"]
    place.report(place.attachments()[second], attachError={"message": "no slot"})
    place.hears("FailedAttachVolume", f"AttachVolume.Attach failed {about} : no slot")


@pytest.mark.parametrize("fate", ["fails", "is deleted", "is out of service"])
def test_a_disk_is_taken_from_a_lost_node_after_six_minutes(cluster, simulated, fate):
    simulated.add_disk()
    simulated.add_user("db", "data", nodeName="node-1")
    simulated.report(eventually(simulated.attachments)["node-1"], attached=True)
    cluster.settle()
    cluster.fail_node("node-1")
    node = "/api/v1/nodes/node-1"
    simulated.report(node, volumesInUse=[f"kubernetes.io/csi/{DRIVER}^default"])
    simulated.api.delete(f"{simulated.core}/pods/db", gracePeriodSeconds=0).ok()
    cluster.advance(359)
    if fate == "is deleted":
        cluster.delete("nodes", "node-1")
    cluster.settle()
    assert list(simulated.attachments()) == ["node-1"]
    if fate == "is out of service":
        taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
        simulated.api.patch(node, {"spec": {"taints": [taint]}}).ok()
    cluster.advance(0 if fate == "is out of service" else 1)
    assert simulated.attachments() == {}


def test_a_shared_disk_is_attached_everywhere_unless_its_driver_needs_none(cluster, simulated):
    simulated.add_disk(accessModes=["ReadWriteMany"])
    for node in ("node-1", "node-2"):
        simulated.add_user(f"on-{node}", "data", nodeName=node)
    cluster.settle()
    assert sorted(simulated.attachments()) == ["node-1", "node-2"]
    simulated.create(f"{STORAGE}/csidrivers", DRIVER, spec={"attachRequired": False})
    cluster.settle()
    assert simulated.attachments() == {}


def test_a_claim_without_a_class_gets_the_default_that_comes_later(cluster, simulated):
    for existing in names(cluster.list("storageclasses")):
        cluster.delete("storageclasses", existing)
    simulated.add_claim("open", storageClassName=None)
    simulated.add_claim("classless", storageClassName="")
    simulated.add_class(
        metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    )
    cluster.settle()
    classes = [each["spec"]["storageClassName"] for each in cluster.list("pvc")]
    assert classes == ["", "default"]


def test_simulated_nodes_delete_and_recycle_host_paths(cluster, simulated):
    for policy in ("Delete", "Recycle"):
        simulated.add_volume(policy.lower(), policy=policy, hostPath={"path": "/tmp/simulated"})
        simulated.release(policy.lower())
    cluster.advance(1)
    assert (names(cluster.list("pv")), cluster.list("pods")) == (["default-recycle"], [])
    assert simulated.phase("recycle") == "Available"


@pytest.mark.parametrize(("policy", "left"), [("Delete", ["b"]), ("Recycle", ["a b; c", "b"])])
def test_a_recycler_removes_the_volumes_files_and_no_others(tmp_path, policy, left):
    spec = {"hostPath": {"path": f"{tmp_path}/a b; c"}, "persistentVolumeReclaimPolicy": policy}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "spec": spec}
    recycler = recycler_pod(volume | {"metadata": {"name": "data", "uid": "1"}})["spec"]
    (tmp_path / "a b; c/deep").mkdir(parents=True)
    (tmp_path / "a b; c/.hidden").touch()
    (tmp_path / "a b; c/deep/link").symlink_to(tmp_path)
    (tmp_path / "b").touch()
    mounted = recycler["volumes"][0]["hostPath"]["path"]
    assert mounted.startswith(str(tmp_path))
    command = [word.replace("/scrub", mounted) for word in recycler["containers"][0]["command"]]
    subprocess.run(command, check=True)
    assert sorted(each.name for each in tmp_path.rglob("*")) == left


def test_a_claim_is_lost_when_its_volume_no_longer_names_its_uid(place):
    place.add_volume("disk")
    place.add_claim("data")
    place.bound("data")
    place.api.patch(f"{VOLUMES}/{place.name}-disk", {"spec": {"claimRef": {"uid": None}}}).ok()
    eventually(lambda: place.claim("data")["status"]["phase"] == "Lost")
    eventually(lambda: place.phase("disk") == "Available")
    assert "uid" not in place.volume("disk")["spec"]["claimRef"]
