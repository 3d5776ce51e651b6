"""The messages of CSI's node service and of plugin registration that Kubeling uses.

Each line declares a protobuf message as `name=number type`, for `transport.rpc.Messages`. Only the
numbers and types travel, so unused fields are left out, and some messages have other names here.

- `NODE_SERVICE` follows csi.proto of github.com/container-storage-interface/spec, version 1.9.0.
- `REGISTRATION` follows version 1 of the kubelet's plugin registration, in
  staging/src/k8s.io/kubelet/pkg/apis/pluginregistration/v1/api.proto.

Upstream: `csiDriverClient`, in pkg/volume/csi/csi_client.go.
"""

from enum import IntEnum
from typing import Any

from kubeling.runtime.protocol import RuntimeFailure
from kubeling.transport.rpc import GrpcChannel, Messages, RpcError

CALL_SECONDS, HANDSHAKE_SECONDS = 120, 5

REGISTRATION = Messages(
    "pluginregistration",
    {
        "GetInfoRequest": "",
        "GetInfoResponse": "type=1 string, name=2 string, endpoint=3 string,"
        "supported_versions=4 []string",
        "NotifyRegistrationStatusRequest": "plugin_registered=1 bool, error=2 string",
        "NotifyRegistrationStatusResponse": "",
    },
)
NODE_SERVICE = Messages(
    "csi.v1",
    {
        "Topology": "segments=1 {}string",
        "NodeGetInfoRequest": "",
        "NodeGetInfoResponse": "node_id=1 string, max_volumes_per_node=2 int64,"
        "accessible_topology=3 Topology",
        "Call": "type=1 int32",
        "Ability": "rpc=1 Call",
        "NodeGetCapabilitiesRequest": "",
        "NodeGetCapabilitiesResponse": "capabilities=1 []Ability",
        "Block": "",
        "Mount": "fs_type=1 string, mount_flags=2 []string, volume_mount_group=3 string",
        "Access": "mode=1 int32",
        "Capability": "block=1 Block, mount=2 Mount, access_mode=3 Access",
        "NodeStageVolumeRequest": "volume_id=1 string, publish_context=2 {}string,"
        "staging_target_path=3 string, volume_capability=4 Capability, secrets=5 {}string,"
        "volume_context=6 {}string",
        "NodeStageVolumeResponse": "",
        "NodeUnstageVolumeRequest": "volume_id=1 string, staging_target_path=2 string",
        "NodeUnstageVolumeResponse": "",
        "NodePublishVolumeRequest": "volume_id=1 string, publish_context=2 {}string,"
        "staging_target_path=3 string, target_path=4 string, volume_capability=5 Capability,"
        "readonly=6 bool, secrets=7 {}string, volume_context=8 {}string",
        "NodePublishVolumeResponse": "",
        "NodeUnpublishVolumeRequest": "volume_id=1 string, target_path=2 string",
        "NodeUnpublishVolumeResponse": "",
        "Range": "required_bytes=1 int64",
        "NodeExpandVolumeRequest": "volume_id=1 string, volume_path=2 string,"
        "capacity_range=3 Range, staging_target_path=4 string, volume_capability=5 Capability,"
        "secrets=6 {}string",
        "NodeExpandVolumeResponse": "",
        "Fill": "available=1 int64, total=2 int64, used=3 int64, unit=4 int32",
        "NodeGetVolumeStatsRequest": "volume_id=1 string, volume_path=2 string,"
        "staging_target_path=3 string",
        "NodeGetVolumeStatsResponse": "usage=1 []Fill",
    },
)

_UNDECIDED = ("CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "ABORTED")


class NodeCapability(IntEnum):
    """The optional calls and features that a driver may offer, under CSI's names and numbers."""

    STAGE_UNSTAGE_VOLUME = 1
    GET_VOLUME_STATS = 2
    EXPAND_VOLUME = 3
    SINGLE_NODE_MULTI_WRITER = 5
    VOLUME_MOUNT_GROUP = 6


class DriverFailure(RuntimeFailure):
    def __init__(self, method: str, error: RpcError) -> None:
        code = error.code.title().replace("_", "")
        super().__init__("FailedMount", f"{method}: rpc error: code = {code} desc = {error}")
        self.code = error.code

    @property
    def is_final(self) -> bool:
        """Whether the driver has clearly refused. After a time-out, it may have done the work."""
        return self.code not in (*_UNDECIDED, "ALREADY_EXISTS")


async def call(address: str, method: str, wait: float | None = None, /, **fields: Any) -> Any:
    """Calls a driver on a new connection, so that one which has restarted is reached at once."""
    of_node = method.startswith("Node")
    if wait is None:
        wait = CALL_SECONDS if of_node else HANDSHAKE_SECONDS
    channel = GrpcChannel(address, NODE_SERVICE if of_node else REGISTRATION)
    try:
        return await channel.call("Node" if of_node else "Registration", method, fields, wait)
    except RpcError as error:
        raise DriverFailure(method, error) from None
    finally:
        await channel.close()
