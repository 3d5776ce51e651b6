"""Decides what a pod needs next. Nothing here does I/O.

Init containers, sidecars, restart policies, back-offs, probes and grace periods all bear on one
question: which containers should be started or stopped now? Mixed with calls to a runtime, those
rules would be hard to read. Here they are a function from a value to a value.

`input.py` is what goes in, with `worker_state.py`, and `plan.py` has the actions that come out.
`planning.py` is the function. `resizing.py` compares the sizes of containers.

Upstream: `computePodActions`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
Differs: the planner also decides on back-offs and on the pod's end.
"""
