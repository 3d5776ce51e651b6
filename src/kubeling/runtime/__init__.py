"""Where containers run: in containerd, as local processes, or only in a simulation.

The kubelet decides what should run, and a runtime makes it so. A runtime never calls the API. It
starts and stops what it is told to, and says what it has. Since the line is drawn that low, a
simulated pod goes through the same restarts, probes and grace periods as a real one.

Read `protocol.py` and `state.py` first, and then `simulated.py`, the simplest runtime, with
`script.py` and `creations.py`. `containerd/` runs real containers, and `process/` adds local
commands to the simulation. The other modules are shared by these and the kubelet: checks over the
network, mounts, the files of volumes, and the names of images.

Upstream: `Runtime`, in pkg/kubelet/container/runtime.go, and CRI, in staging/src/k8s.io/cri-api.
Differs: the interface lies between those two. It takes pods as the API has them, and covers volumes
and probes, but leaves all planning to the kubelet.
"""
