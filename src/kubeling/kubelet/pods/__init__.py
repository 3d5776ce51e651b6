"""The workers that keep pods in step with their specs.

Many things call for a look at a pod: an edit, an exit, a probe, a finished pull, a timer. If each
acted by itself, two could start the same container. So they all only put the pod's key into one
queue, which never works on a key twice at once.

`workers.py` has that queue. `worker.py` is one sync of one pod, and `actions.py` carries out its
plan. `static_pods.py` adds the pods that files describe, and `shutdown.py` stops them all.

Upstream: `podWorkers`, in pkg/kubelet/pod_workers.go.
Differs: a pod has no goroutine of its own and no periodic sync, so an idle pod costs no work.
"""
