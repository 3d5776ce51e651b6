"""The part of the Container Runtime Interface that Kubeling uses, and a client for it.

Each line declares a protobuf message as `name=number type`, for `transport.rpc.Messages`. Only the
numbers and types travel, so unused fields are left out, and some messages have shorter names here.
An older containerd ignores the fields that it does not know.

- `_MESSAGES` follows staging/src/k8s.io/cri-api/pkg/apis/runtime/v1/api.proto, of Kubernetes 1.34.
- `_EVENTS` follows api/services/events/v1/events.proto and api/events/task.proto, of containerd
  1.6. An event comes as a protobuf `Any`, whose bytes are declared as the one type that we
  subscribe to.

Upstream: `remoteRuntimeService`, in staging/src/k8s.io/cri-client/pkg/remote_runtime.go.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.timings import CallTimings
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.transport.rpc import GrpcChannel, Messages, RpcError

WAIT_SECONDS, LONGEST_WAIT = 120, 2**30

_IMAGE_METHODS = ("ImageStatus", "ListImages", "PullImage", "RemoveImage")
_MESSAGES = Messages(
    "runtime.v1",
    {
        "VersionRequest": "",
        "VersionResponse": "runtime_name=2 string, runtime_version=3 string",
        "HandlerFeatures": "recursive_read_only_mounts=1 bool",
        "Handler": "features=2 HandlerFeatures",
        "Features": "supplemental_groups_policy=1 bool",
        "StatusRequest": "",
        "Condition": "type=1 string, status=2 bool, reason=3 string, message=4 string",
        "Conditions": "conditions=1 []Condition",
        "StatusResponse": "status=1 Conditions, runtime_handlers=3 []Handler, features=4 Features",
        "Int64": "value=1 int64",
        "Namespaces": "network=1 int32, pid=2 int32, ipc=3 int32, target_id=4 string",
        "Profile": "profile_type=1 int32, localhost_ref=2 string",
        "SELinux": "user=1 string, role=2 string, type=3 string, level=4 string",
        "SandboxSecurity": "namespace_options=1 Namespaces, selinux_options=2 SELinux,"
        "privileged=6 bool, seccomp=9 Profile",
        "LinuxSandbox": "cgroup_parent=1 string, security_context=2 SandboxSecurity,"
        "sysctls=3 {}string",
        "Dns": "servers=1 []string, searches=2 []string, options=3 []string",
        "SandboxName": "name=1 string, uid=2 string, namespace=3 string, attempt=4 uint32",
        "SandboxConfig": "metadata=1 SandboxName, hostname=2 string, log_directory=3 string,"
        "dns_config=4 Dns, labels=6 {}string, annotations=7 {}string, linux=8 LinuxSandbox",
        "RunPodSandboxRequest": "config=1 SandboxConfig, runtime_handler=2 string",
        "RunPodSandboxResponse": "pod_sandbox_id=1 string",
        "StopPodSandboxRequest": "pod_sandbox_id=1 string",
        "StopPodSandboxResponse": "",
        "RemovePodSandboxRequest": "pod_sandbox_id=1 string",
        "RemovePodSandboxResponse": "",
        "SandboxNetwork": "ip=1 string",
        "SandboxStatus": "network=5 SandboxNetwork",
        "PodSandboxStatusRequest": "pod_sandbox_id=1 string, verbose=2 bool",
        "PodSandboxStatusResponse": "status=1 SandboxStatus, info=2 {}string",
        "SandboxFilter": "label_selector=3 {}string",
        "Sandbox": "id=1 string, metadata=2 SandboxName, state=3 int32, labels=5 {}string,"
        "annotations=6 {}string",
        "ListPodSandboxRequest": "filter=1 SandboxFilter",
        "ListPodSandboxResponse": "items=1 []Sandbox",
        "ImageName": "image=1 string",
        "Variable": "key=1 string, value=2 string",
        "Mount": "container_path=1 string, host_path=2 string, readonly=3 bool,"
        "propagation=5 int32, recursive_read_only=8 bool",
        "Device": "container_path=1 string, host_path=2 string, permissions=3 string",
        "Resources": "cpu_period=1 int64, cpu_quota=2 int64, cpu_shares=3 int64,"
        "memory_limit_in_bytes=4 int64, oom_score_adj=5 int64, unified=9 {}string,"
        "memory_swap_limit_in_bytes=10 int64",
        "Capabilities": "add_capabilities=1 []string, drop_capabilities=2 []string",
        "Security": "capabilities=1 Capabilities, privileged=2 bool,"
        "namespace_options=3 Namespaces, selinux_options=4 SELinux,"
        "run_as_user=5 Int64, run_as_username=6 string, readonly_rootfs=7 bool,"
        "supplemental_groups=8 []int64, no_new_privs=11 bool, run_as_group=12 Int64,"
        "masked_paths=13 []string, readonly_paths=14 []string, seccomp=15 Profile,"
        "apparmor=16 Profile, supplemental_groups_policy=17 int32",
        "LinuxContainer": "resources=1 Resources, security_context=2 Security",
        "ContainerName": "name=1 string, attempt=2 uint32",
        "ContainerConfig": "metadata=1 ContainerName, image=2 ImageName, command=3 []string,"
        "args=4 []string, working_dir=5 string, envs=6 []Variable, mounts=7 []Mount,"
        "devices=8 []Device, labels=9 {}string, annotations=10 {}string, log_path=11 string,"
        "stdin=12 bool, stdin_once=13 bool, tty=14 bool, linux=15 LinuxContainer",
        "CreateContainerRequest": "pod_sandbox_id=1 string, config=2 ContainerConfig,"
        "sandbox_config=3 SandboxConfig",
        "CreateContainerResponse": "container_id=1 string",
        "StartContainerRequest": "container_id=1 string",
        "StartContainerResponse": "",
        "StopContainerRequest": "container_id=1 string, timeout=2 int64",
        "StopContainerResponse": "",
        "RemoveContainerRequest": "container_id=1 string",
        "RemoveContainerResponse": "",
        "UpdateContainerResourcesRequest": "container_id=1 string, linux=2 Resources",
        "UpdateContainerResourcesResponse": "",
        "ReopenContainerLogRequest": "container_id=1 string",
        "ReopenContainerLogResponse": "",
        "ExecSyncRequest": "container_id=1 string, cmd=2 []string, timeout=3 int64",
        "ExecSyncResponse": "stdout=1 bytes, stderr=2 bytes, exit_code=3 int32",
        "ContainerFilter": "label_selector=4 {}string",
        "Container": "id=1 string, pod_sandbox_id=2 string, metadata=3 ContainerName,"
        "image_ref=5 string, state=6 int32, labels=8 {}string, annotations=9 {}string",
        "ListContainersRequest": "filter=1 ContainerFilter",
        "ListContainersResponse": "containers=1 []Container",
        "ContainerStatus": "metadata=2 ContainerName, state=3 int32, started_at=5 int64,"
        "finished_at=6 int64, exit_code=7 int32, image_ref=9 string, reason=10 string,"
        "message=11 string",
        "ContainerStatusRequest": "container_id=1 string",
        "ContainerStatusResponse": "status=1 ContainerStatus",
        "ExecRequest": "container_id=1 string, cmd=2 []string, tty=3 bool, stdin=4 bool,"
        "stdout=5 bool, stderr=6 bool",
        "ExecResponse": "url=1 string",
        "AttachRequest": "container_id=1 string, stdin=2 bool, tty=3 bool, stdout=4 bool,"
        "stderr=5 bool",
        "AttachResponse": "url=1 string",
        "PortForwardRequest": "pod_sandbox_id=1 string, port=2 []int32",
        "PortForwardResponse": "url=1 string",
        "UInt64": "value=1 uint64",
        "ContainerAttributes": "id=1 string, metadata=2 ContainerName, labels=3 {}string",
        "CpuUsage": "timestamp=1 int64, usage_core_nano_seconds=2 UInt64",
        "MemoryUsage": "working_set_bytes=2 UInt64, usage_bytes=4 UInt64, rss_bytes=5 UInt64",
        "FilesystemUsage": "used_bytes=3 UInt64",
        "ContainerStats": "attributes=1 ContainerAttributes, cpu=2 CpuUsage, memory=3 MemoryUsage,"
        "writable_layer=4 FilesystemUsage",
        "ListContainerStatsRequest": "",
        "ListContainerStatsResponse": "stats=1 []ContainerStats",
        "Image": "id=1 string, repo_tags=2 []string, repo_digests=3 []string,"
        "size=4 uint64, uid=5 Int64, username=6 string",
        "ListImagesRequest": "",
        "ListImagesResponse": "images=1 []Image",
        "ImageStatusRequest": "image=1 ImageName",
        "ImageStatusResponse": "image=1 Image",
        "Auth": "username=1 string, password=2 string, identity_token=5 string,"
        "registry_token=6 string",
        "RemoveImageRequest": "image=1 ImageName",
        "RemoveImageResponse": "",
        "PullImageRequest": "image=1 ImageName, auth=2 Auth",
        "PullImageResponse": "image_ref=1 string",
    },
)
_EVENTS = Messages(
    "containerd.services.events.v1",
    {
        "SubscribeRequest": "filters=1 []string",
        "Time": "seconds=1 int64, nanos=2 int32",
        "TaskDelete": "container_id=1 string, exit_status=3 uint32, exited_at=4 Time, id=5 string",
        "Any": "value=2 TaskDelete",
        "SubscribeResponse": "event=4 Any",
    },
)


class Exit(NamedTuple):
    container_id: str
    code: int
    time: float


@contextlib.contextmanager
def failing_as(reason: str) -> Iterator[None]:
    """Turns an error of containerd or of the machine into a RuntimeFailure with this reason."""
    try:
        yield
    except (RpcError, OSError, SetupError) as error:
        raise RuntimeFailure(reason, str(error)) from None


class Cri:
    def __init__(self, socket: Path) -> None:
        self._target = f"unix://{socket}"
        self._channel = GrpcChannel(self._target, _MESSAGES)
        self.timings = CallTimings()

    async def call(self, method: str, wait: float = WAIT_SECONDS, /, **fields: Any) -> Any:
        """Sends `<method>Request` with these fields, and waits at most `wait` seconds."""
        service = "ImageService" if method in _IMAGE_METHODS else "RuntimeService"
        with self.timings.timing(method):
            return await self._channel.call(service, method, fields, wait)

    async def image(self, name: str) -> Any | None:
        """CRI's record of the image, or None if it is not on the node."""
        found = (await self.call("ImageStatus", image={"image": name})).image
        return found if found.id else None

    async def exits(self) -> AsyncIterator[Exit]:
        """Each container that ends. This is containerd's own API: its CRI has no events in 1.6."""
        channel = GrpcChannel(self._target, _EVENTS)
        wanted = {"filters": ['topic=="/tasks/delete"']}
        try:
            async for envelope in channel.follow("Events", "Subscribe", wanted, {}, two_way=False):
                task = envelope.event.value
                if task.id in ("", task.container_id):  # and not a process that was exec'd in it
                    time = task.exited_at.seconds + task.exited_at.nanos / 1e9
                    yield Exit(task.container_id, task.exit_status, time)
        finally:
            await channel.close()

    async def aclose(self) -> None:
        await self._channel.close()
