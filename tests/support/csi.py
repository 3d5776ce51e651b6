"""A CSI driver that serves real gRPC and makes real mounts, and fails when it is told to."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import grpc

from kubeling.kubelet.volumes.csi.protocol import NODE_SERVICE, REGISTRATION, NodeCapability
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.mounts import mount_points
from tests.support.programs import run
from tests.support.storage import Share

SERVICES = {
    "pluginregistration.Registration": (REGISTRATION, ["GetInfo", "NotifyRegistrationStatus"]),
    "csi.v1.Node": (
        NODE_SERVICE,
        ["NodeGetInfo", "NodeGetCapabilities", "NodeGetVolumeStats"]
        + [f"Node{verb}Volume" for verb in ("Stage", "Publish", "Expand", "Unpublish", "Unstage")],
    ),
}
METHODS = [method for _, methods in SERVICES.values() for method in methods]
SILENCE = "silence"
"""The fault in which the driver does its work, and never answers."""


class Driver:
    """A volume is a folder of `data`, unless its attributes ask for `fuse` or name a `device`."""

    def __init__(self, node, name, data, versions=("1.0.0",)):
        self.name, self.data, self.versions = name, data, versions
        self.capabilities = [
            NodeCapability.STAGE_UNSTAGE_VOLUME,
            NodeCapability.GET_VOLUME_STATS,
            NodeCapability.EXPAND_VOLUME,
        ]
        self.calls, self.faults, self.shares = [], {}, {}
        root = Layout(node.state_dir).run / "kubelet"
        self._socket = root / "plugins_registry" / f"{name}.sock"
        self._server = None

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(8))
        for service, (messages, methods) in SERVICES.items():
            serve = partial(self._serve, messages)
            handlers = {m: grpc.unary_unary_rpc_method_handler(partial(serve, m)) for m in methods}
            generic = grpc.method_handlers_generic_handler(service, handlers)
            self._server.add_generic_rpc_handlers([generic])
        self._server.add_insecure_port(f"unix:{self._socket}")
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def close(self):
        self.stop()
        for share in self.shares.values():
            share.close()

    def requests(self, method):
        return [request for name, request in self.calls if name == method]

    def changes(self):
        """Such as `Stage` and `Publish`, in order. A run of one kind counts once."""
        steps = (name[4:-6] for name, _ in self.calls if name.endswith("Volume"))
        return [step for step, _ in groupby(steps)]

    def _serve(self, messages, method, body, context):
        self.calls.append((method, request := messages[f"{method}Request"].FromString(body)))
        fault = self.faults[method].pop(0) if self.faults.get(method) else None
        if fault not in (None, SILENCE):
            context.abort(grpc.StatusCode[fault], "injected")
        reply = getattr(self, method, lambda _: None)(request) or {}
        if fault == SILENCE and context.add_callback((given_up := threading.Event()).set):
            given_up.wait()
        return messages[f"{method}Response"](**reply).SerializeToString()

    def GetInfo(self, _):
        return {"type": "CSIPlugin", "name": self.name, "supported_versions": self.versions}

    def NodeGetInfo(self, _):
        topology = {"segments": {f"{self.name}/rack": "r1"}}
        return {"node_id": "id-1", "max_volumes_per_node": 9, "accessible_topology": topology}

    def NodeGetCapabilities(self, _):
        return {"capabilities": [{"rpc": {"type": each}} for each in self.capabilities]}

    def NodeGetVolumeStats(self, _):
        return {"usage": [{"available": 70, "total": 100, "used": 30, "unit": 1}]}

    def NodeStageVolume(self, request):
        staging = Path(request.staging_target_path)
        if "fuse" in request.volume_context and staging not in mount_points():
            self.shares[request.volume_id] = Share(self._folder(request), staging)
        elif "device" not in request.volume_context:
            _bind(self._folder(request), staging)

    def NodePublishVolume(self, request):
        target, device = Path(request.target_path), request.volume_context.get("device")
        if not target.exists():
            (target.touch if device else target.mkdir)()
        _bind(device or request.staging_target_path or self._folder(request), target)

    def NodeUnpublishVolume(self, request):
        _unbind(Path(request.target_path))

    def NodeUnstageVolume(self, request):
        _unbind(Path(request.staging_target_path))

    def _folder(self, request):
        (folder := self.data / request.volume_id).mkdir(exist_ok=True)
        return folder


def _bind(source, target):
    if target not in mount_points():
        run("mount", "--bind", source, target)


def _unbind(point):
    """Like many a real driver, it fails or hangs over a broken mount."""
    if point in mount_points():
        os.statvfs(point)
        run("umount", point)
