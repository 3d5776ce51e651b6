"""The part of the Container Runtime Interface that Kubeling uses."""

from pathlib import Path
from typing import Any

from kubeling.transport.rpc import Channel, Messages

_WAIT_SECONDS = 120
_IMAGE_METHODS = ("ImageStatus", "ListImages", "PullImage")
_TAGS = "labels={} {{}}string, annotations={} {{}}string".format
_MESSAGES = Messages(
    "runtime.v1",
    {
        "VersionRequest": "",
        "VersionResponse": "runtime_name=2 string, runtime_version=3 string",
        "Int64": "value=1 int64",
        "Namespaces": "network=1 int32, pid=2 int32, ipc=3 int32",
        "Profile": "profile_type=1 int32",
        "SandboxSecurity": "namespace_options=1 Namespaces, privileged=6 bool, seccomp=9 Profile",
        "LinuxSandbox": "cgroup_parent=1 string, security_context=2 SandboxSecurity",
        "SandboxName": "name=1 string, uid=2 string, namespace=3 string, attempt=4 uint32",
        "SandboxConfig": "metadata=1 SandboxName, hostname=2 string, log_directory=3 string,"
        f"{_TAGS(6, 7)}, linux=8 LinuxSandbox",
        "RunPodSandboxRequest": "config=1 SandboxConfig",
        "RunPodSandboxResponse": "pod_sandbox_id=1 string",
        "StopPodSandboxRequest": "pod_sandbox_id=1 string",
        "StopPodSandboxResponse": "",
        "RemovePodSandboxRequest": "pod_sandbox_id=1 string",
        "RemovePodSandboxResponse": "",
        "SandboxNetwork": "ip=1 string",
        "SandboxStatus": "network=5 SandboxNetwork",
        "PodSandboxStatusRequest": "pod_sandbox_id=1 string",
        "PodSandboxStatusResponse": "status=1 SandboxStatus",
        "SandboxFilter": "label_selector=3 {}string",
        "Sandbox": f"id=1 string, metadata=2 SandboxName, state=3 int32, {_TAGS(5, 6)}",
        "ListPodSandboxRequest": "filter=1 SandboxFilter",
        "ListPodSandboxResponse": "items=1 []Sandbox",
        "ImageName": "image=1 string",
        "Variable": "key=1 string, value=2 string",
        "Mount": "container_path=1 string, host_path=2 string, readonly=3 bool",
        "Resources": "cpu_period=1 int64, cpu_quota=2 int64, cpu_shares=3 int64,"
        "memory_limit_in_bytes=4 int64, oom_score_adj=5 int64",
        "Capabilities": "add_capabilities=1 []string, drop_capabilities=2 []string",
        "Security": "capabilities=1 Capabilities, privileged=2 bool,"
        "namespace_options=3 Namespaces,"
        "run_as_user=5 Int64, run_as_username=6 string, readonly_rootfs=7 bool,"
        "supplemental_groups=8 []int64, no_new_privs=11 bool, run_as_group=12 Int64,"
        "masked_paths=13 []string, readonly_paths=14 []string, seccomp=15 Profile",
        "LinuxContainer": "resources=1 Resources, security_context=2 Security",
        "ContainerName": "name=1 string, attempt=2 uint32",
        "ContainerConfig": "metadata=1 ContainerName, image=2 ImageName, command=3 []string,"
        "args=4 []string, working_dir=5 string, envs=6 []Variable, mounts=7 []Mount,"
        f"{_TAGS(9, 10)}, log_path=11 string, stdin=12 bool, stdin_once=13 bool, tty=14 bool,"
        "linux=15 LinuxContainer",
        "CreateContainerRequest": "pod_sandbox_id=1 string, config=2 ContainerConfig,"
        "sandbox_config=3 SandboxConfig",
        "CreateContainerResponse": "container_id=1 string",
        "StartContainerRequest": "container_id=1 string",
        "StartContainerResponse": "",
        "StopContainerRequest": "container_id=1 string, timeout=2 int64",
        "StopContainerResponse": "",
        "RemoveContainerRequest": "container_id=1 string",
        "RemoveContainerResponse": "",
        "ContainerFilter": "label_selector=4 {}string",
        "Container": f"id=1 string, pod_sandbox_id=2 string, state=6 int32, {_TAGS(8, 9)}",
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
        "MemoryUsage": "working_set_bytes=2 UInt64",
        "FilesystemUsage": "used_bytes=3 UInt64",
        "ContainerStats": "attributes=1 ContainerAttributes, cpu=2 CpuUsage, memory=3 MemoryUsage,"
        "writable_layer=4 FilesystemUsage",
        "ListContainerStatsRequest": "",
        "ListContainerStatsResponse": "stats=1 []ContainerStats",
        "Image": "id=1 string, repo_tags=2 []string, size=4 uint64, uid=5 Int64, username=6 string",
        "ListImagesRequest": "",
        "ListImagesResponse": "images=1 []Image",
        "ImageStatusRequest": "image=1 ImageName",
        "ImageStatusResponse": "image=1 Image",
        "PullImageRequest": "image=1 ImageName",
        "PullImageResponse": "image_ref=1 string",
    },
)


class Cri:
    def __init__(self, socket: Path) -> None:
        self._channel = Channel(f"unix://{socket}", _MESSAGES)

    async def call(self, method: str, wait: float = _WAIT_SECONDS, /, **fields: Any) -> Any:
        service = "ImageService" if method in _IMAGE_METHODS else "RuntimeService"
        return await self._channel.call(service, method, fields, wait)

    async def image(self, name: str) -> Any | None:
        found = (await self.call("ImageStatus", image={"image": name})).image
        return found if found.id else None

    async def aclose(self) -> None:
        await self._channel.close()
