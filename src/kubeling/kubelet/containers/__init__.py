"""What a container needs in order to start, and the checks on it while it runs.

A container's spec is full of references: to an image, to a key of a Secret, to the pod's own
address. A runtime knows nothing of the API, so the kubelet resolves them all first. It does so at
each start and never later, which is why a changed ConfigMap reaches variables only with a restart.

Read `launching.py` first. It gathers the results of `environment.py` (with `downward.py` and
`expansion.py`) and `naming.py`. `images.py` pulls, with the passwords that `keyring.py` chooses.
`hooks.py` and `probes.py` are for containers that already run.

Upstream: pkg/kubelet/kubelet_pods.go, pkg/kubelet/images, pkg/kubelet/lifecycle and
pkg/kubelet/prober.
Differs: pulls and hooks run beside the pod's worker instead of blocking it.
"""
