"""Real containers, through CRI, in a containerd that belongs to one state directory.

CRI is the gRPC interface between a kubelet and a runtime. It knows sandboxes, containers and
images, and little else: volumes, the cgroups of pods, log rotation and safe defaults are the
caller's job. Kubeling starts a containerd of its own, so that it disturbs neither Docker nor
another cluster.

Read `runtime.py` first. Then, by subject:

- Calling containerd: `cri.py`, `configs.py`, `security.py`, `command_checks.py` and `timings.py`.
- Learning what runs: `runs.py`, `pleg.py`, `logs.py`, `meter.py` and `accounting.py`.
- What CRI leaves to its caller: `volumes.py`, `cgroups.py`, `source_filters.py` and
  `host_resources.py`.
- containerd itself: `engine.py`, `daemon.py`, `daemon_files.py`, `settings.py`, `layout.py`,
  `health.py`, `images.py` and `pause.py`.
- The machine: `requirements.py`, `cni.py`, `host.py`, `scope.py` and `rootless`.
- Backups and accidents: `freezer.py`, `full_disk.py` and `strays.py`.

Upstream: pkg/kubelet/kuberuntime, with pkg/kubelet/pleg and pkg/kubelet/cm.
Differs: Kubernetes leaves starting the runtime to the machine, and works with any that speaks CRI.
This needs containerd, and asks systemd for one scope, not for a unit for each pod.
"""
