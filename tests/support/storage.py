"""Claims, volumes and the pods that use them, and a share that can be broken."""

import contextlib
import subprocess

from kubeling.runtime.mounts import mount_points
from tests.support.objects import named, pod
from tests.support.programs import program, run
from tests.support.shells import STAYS, shell
from tests.support.waiting import eventually


def claim_spec(size="1Gi", **spec):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}} | spec


def claim(name, **spec):
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    return kind | named(name) | {"spec": claim_spec(**spec)}


def bound_pair(name, policy="Retain", **spec):
    """A volume and a claim of one name."""
    shared = {"storageClassName": ""}
    shared |= {field: spec[field] for field in ("accessModes", "volumeMode") if field in spec}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}} | shared | spec
    if "local" in spec:
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [anywhere]}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume"} | named(name)
    volume["spec"] = spec | {"persistentVolumeReclaimPolicy": policy}
    return [volume, claim(name, volumeName=name, **shared)]


def user(name, script="true", source=None, use=None, **spec):
    """Has the claim of its own name, unless given another source, at `/data`."""
    source = source or name
    source = {"persistentVolumeClaim": {"claimName": source}} if isinstance(source, str) else source
    use = use or {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    main = shell(f"{script}; echo done; {STAYS}", **use)
    spec = {"terminationGracePeriodSeconds": 1} | spec
    return pod(name, containers=[main], volumes=[{"name": "data"} | source], **spec)


def apply_all(node, *objects):
    node.apply({"apiVersion": "v1", "kind": "List", "items": objects})


def said(node, name):
    """The words that the script of a `user` has printed, once it is through."""

    def words():
        found = node.kubectl("logs", name, check=False).stdout.split()
        assert found[-1:] == ["done"], node.kubectl("events", f"--for=pod/{name}").stdout
        return found

    return eventually(words)[:-1]


def mounts_below(folder):
    return [point for point in mount_points() if point.is_relative_to(folder) and point != folder]


class Share:
    """A FUSE mount of a folder, whose server a test can kill or pause."""

    def __init__(self, folder, point):
        self.point = point
        self.server = subprocess.Popen([program("bindfs"), "-f", "-o", "direct_io", folder, point])
        eventually(lambda: point in mount_points())

    def kill(self):
        self.server.kill()
        self.server.wait()

    def close(self):
        self.kill()
        if self.point in mount_points():
            run("umount", "--lazy", "--no-canonicalize", self.point)


@contextlib.contextmanager
def loop_device(file):
    with file.open("wb") as opened:
        opened.truncate(16 << 20)
    device = run(program("losetup"), "--find", "--show", file).stdout.strip()
    try:
        yield device
    finally:
        run("losetup", "--detach", device)
