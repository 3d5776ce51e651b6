"""What all of the kubelet's packages work with.

`dependencies.py` bundles it, so read that first. `settings.py` is the KubeletConfiguration,
`sources.py` reads the objects that pods refer to, and `background_tasks.py` runs what a worker must
not wait for. `container_specs.py` and `sysctls.py` read parts of a pod's spec.

Upstream: `Dependencies` and the fields of `Kubelet`, in pkg/kubelet/kubelet.go.
Differs: the pieces get one small record, instead of callbacks into the `Kubelet`.
"""
