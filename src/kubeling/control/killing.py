"""Kills a pod's containers behind its kubelet's back, as `kill -9` on the node would.

The kubelet is only woken. It finds the containers dead as after any crash, so no hook runs, and the
restart policy and the back-off decide what follows.

Upstream: none; tests of Kubernetes run `kill` on the node, or in the container.
"""

from kubeling.apiserver.connections import container_named
from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, name_of
from kubeling.rules.pods import node_of
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.runtime.state import PodRef


async def kill_containers(
    kubelet: Kubelet, runtime: SimulatedRuntime, pod: Object, container: str
) -> None:
    """Kills the one that is named, or else all. Raises BadRequest if none of those is running."""
    ref, wanted = PodRef.of(pod), container and container_named(pod, container)
    if node_of(pod) not in kubelet.machines:
        raise BadRequest(f'pod "{name_of(pod)}" is on no node that this control plane simulates')
    running = (run for run in (await runtime.inspect(ref)).containers if run.state == "running")
    if not (victims := [run for run in running if wanted in ("", run.name)]):
        what = f'container "{wanted}"' if wanted else "container"
        raise BadRequest(f'pod "{name_of(pod)}" has no running {what} to kill')
    await runtime.kill(ref, victims)
    kubelet.wake_pod(ref)
