"""Looks up all that a runtime needs in order to start a sandbox or a container."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from kubeling.kubelet.containers import naming
from kubeling.kubelet.containers.environment import environment_of
from kubeling.kubelet.containers.expansion import ExpansionBudget, expand, names_in, program_budget
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.sysctls import sysctls_of
from kubeling.kubelet.sync.plan import Start
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import RUNTIME_CLASSES
from kubeling.runtime.protocol import Launch, RuntimeFailure, SandboxConfig, misconfigured
from kubeling.runtime.state import Container, PodState


async def site_of(kit: Dependencies, pod: Object, node: Object, attempt: int) -> SandboxConfig:
    if not kit.runtime.has_files(pod):
        return SandboxConfig(pod, node, attempt)
    return SandboxConfig(
        pod,
        node,
        attempt,
        naming.host_name(pod, kit.settings),
        naming.resolver(pod, kit.settings),
        sysctls_of(pod["spec"]),
        await _handler(kit, pod),
    )


async def launch_of(
    kit: Dependencies, pod: Object, node: Object, start: Start, state: PodState
) -> Launch:
    assert state.sandbox is not None
    spec, has_files = start.spec, kit.runtime.has_files(pod)
    budget = program_budget()
    variables = await environment_of(kit, pod, node, spec, budget)
    return Launch(
        pod,
        spec,
        state.sandbox,
        start.attempt,
        start.back_off,
        variables,
        command=[expand(word, variables, budget) for word in spec.get("command", ())],
        arguments=[expand(word, variables, budget) for word in spec.get("args", ())],
        mounts=[_mount(each, variables, budget) for each in spec.get("volumeMounts", ())],
        host_name=naming.host_name(pod, kit.settings) if has_files else "",
        hosts=naming.hosts_file(pod, kit.settings) if has_files else "",
        confined=kit.settings.seccomp_default,
        target=_target(spec, state),
    )


async def _handler(kit: Dependencies, pod: Object) -> str:
    if not (name := pod["spec"].get("runtimeClassName")):
        return ""
    try:
        return str((await kit.client.get(RUNTIME_CLASSES, ("", name)))["handler"])
    except ApiError as error:
        raise RuntimeFailure("CreatePodSandboxError", str(error)) from None


def _mount(mount: Object, variables: Mapping[str, str], budget: ExpansionBudget) -> Object:
    if not (template := mount.get("subPathExpr")):
        return mount
    if missing := sorted(name for name in names_in(template) if not variables.get(name)):
        raise misconfigured(f"missing value for {', '.join(missing)}")
    path = expand(template, variables, budget)
    if path.startswith("/"):
        raise misconfigured(f"error SubPath `{path}` must not be an absolute path")
    if ".." in PurePosixPath(path).parts or "\0" in path:
        raise misconfigured(f"unable to provision SubPath `{path}`: must not contain '..'")
    return mount | {"subPath": path}


def _target(spec: Object, state: PodState) -> Container | None:
    if not (name := spec.get("targetContainerName")):
        return None
    if (run := state.latest(name)) is None or run.state != "running":
        raise misconfigured(f"unable to find target container {name}")
    return run
