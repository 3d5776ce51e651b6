"""The scheduler: chooses a node for each pod that has none.

A new pod has no `spec.nodeName`, and no kubelet runs it until it has one. The scheduler takes such
pods from a queue, one at a time. In the scheduling cycle, plugins filter out the nodes that will
not do and score the rest, and the best is chosen. In the binding cycle, the choice is written to
the API server. A pod that fits nowhere may preempt others, and waits for a change that could help
it.

Waiting for each write would be slow, but without it the next pod might be given the same room. So
the pod is assumed: it counts against its node in memory from the moment of the choice.

Read in this order:

- `scheduler` joins the cluster, and loads the rest at the first pod.
- `engine` is the main loop, with `queue` before it and `cache` beneath it.
- `cycle` chooses a node, with `filtering` and `extenders`.
- `binding` writes the choice, and `reporting` writes a failure or a preemption.
- `framework` says what a plugin is, and `plugins` has the rules themselves.
- `table` holds the nodes as NumPy columns, and `configuration` reads the profiles.

Upstream: `Scheduler`, in pkg/scheduler.
Differs: every node is scored, where upstream samples a large cluster. A waiting pod is tried again
as soon as a change may help it, with no back-off and no periodic sweep.
"""
