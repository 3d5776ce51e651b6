"""Looks up all that a runtime needs in order to start a sandbox or a container.

The result is a plain value, so that no runtime needs a client. A reference that cannot be resolved
raises RuntimeFailure, which the user sees as `CreateContainerConfigError` or in an event.

Upstream: `GenerateRunContainerOptions`, in pkg/kubelet/kubelet_pods.go.
"""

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


async def sandbox_config_of(
    deps: Dependencies, pod: Object, node: Object, attempt: int
) -> SandboxConfig:
    """A simulated pod has no use for a host name or a resolver, so they are left out."""
    if not deps.runtime.has_files(pod):
        return SandboxConfig(pod, node, attempt)
    host_name = naming.host_name(pod, deps.settings)
    resolver = naming.resolver(pod, deps.settings)
    handler = await _handler(deps, pod)
    return SandboxConfig(pod, node, attempt, host_name, resolver, sysctls_of(pod["spec"]), handler)


async def launch_of(
    deps: Dependencies, pod: Object, node: Object, start: Start, state: PodState
) -> Launch:
    assert state.sandbox is not None
    spec, has_files = start.spec, deps.runtime.has_files(pod)
    budget = program_budget()
    variables = await environment_of(deps, pod, node, spec, budget)
    return Launch(
        pod,
        spec,
        state.sandbox,
        start.attempt,
        start.restart_delay,
        variables,
        command=[expand(word, variables, budget) for word in spec.get("command", ())],
        arguments=[expand(word, variables, budget) for word in spec.get("args", ())],
        mounts=[_mount(each, variables, budget) for each in spec.get("volumeMounts", ())],
        host_name=naming.host_name(pod, deps.settings) if has_files else "",
        hosts=naming.hosts_file(pod, deps.settings) if has_files else "",
        seccomp_default=deps.settings.seccomp_default,
        target=_target(spec, state),
    )


async def _handler(deps: Dependencies, pod: Object) -> str:
    """The name by which the runtime knows the pod's RuntimeClass, such as `crun`."""
    if not (name := pod["spec"].get("runtimeClassName")):
        return ""
    try:
        return str((await deps.client_for(pod).get(RUNTIME_CLASSES, ("", name)))["handler"])
    except ApiError as error:
        raise RuntimeFailure("CreatePodSandboxError", str(error)) from None


def _mount(mount: Object, variables: Mapping[str, str], budget: ExpansionBudget) -> Object:
    """Turns `subPathExpr` into `subPath`. Validation could not check what it expands to."""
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
    """The container whose processes an ephemeral one is to see, for `kubectl debug --target`."""
    if not (name := spec.get("targetContainerName")):
        return None
    if (run := state.latest(name)) is None or run.state != "running":
        raise misconfigured(f"unable to find target container {name}")
    return run
