"""Stops the pods that run on without a kubelet, as they do after SIGTERM or a crash.

There is no API to ask for a pod's grace period and `preStop` hooks, so each sandbox carries them in
an annotation.

Upstream: `restoreSpecsFromContainerLabels`, in pkg/kubelet/kuberuntime/kuberuntime_container.go.
"""

import json

from kubeling.clock import RealClock
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.stored import stored_objects
from kubeling.kubelet.pods.shutdown import Shutdown
from kubeling.machinery.objects import Object
from kubeling.machinery.release import Release
from kubeling.machinery.resources import PODS
from kubeling.runtime.containerd.configs import STOPPING_ANNOTATION
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runs import owner
from kubeling.runtime.containerd.runtime import ContainerdRuntime
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.state import PodRef

_UNKNOWN: Object = {"metadata": {}, "spec": {"terminationGracePeriodSeconds": 30}}


async def stop_abandoned_pods(state: StateDir, shutdown: Shutdown, cri: Cri) -> None:
    pods = await _running_pods(state, cri)
    runtime = ContainerdRuntime(
        Layout(state.path), cri, RealClock(), ContainerdConfiguration(), -1, Release()
    )
    try:
        await runtime.start([], lambda _: None)
        await shutdown.stop(runtime, pods)
    finally:
        await runtime.close()


async def _running_pods(state: StateDir, cri: Cri) -> dict[PodRef, Object]:
    pods: dict[PodRef, Object] = {}
    for sandbox in (await cri.call("ListPodSandbox")).items:
        if note := sandbox.annotations.get(STOPPING_ANNOTATION):
            status = (await cri.call("PodSandboxStatus", pod_sandbox_id=sandbox.id)).status
            address = status.network.ip or "127.0.0.1"  # the host's network has none of its own
            pods[owner(sandbox)] = json.loads(note) | {"status": {"podIP": address}}
        else:
            pods.setdefault(owner(sandbox), _UNKNOWN)
    if _UNKNOWN in pods.values():  # sandboxes without the annotation: the store may know their pods
        stored = {PodRef.of(pod): pod for pod in await stored_objects(state, PODS)}
        pods = {ref: stored.get(ref, pod) for ref, pod in pods.items()}
    return pods
