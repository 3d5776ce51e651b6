"""Runs the pods of each Job until enough have succeeded, or too many have failed.

A Job that wants 1,000 completions cannot just count its succeeded pods, because finished pods get
deleted. So the counts live in the Job's status, and the difficulty is to add each pod exactly once,
when no write can change both the pod and the Job and a crash may come between any two.

Each pod is created with a finalizer, so that it cannot vanish uncounted. When it ends:

1. Its uid is added to the Job's `status.uncountedTerminatedPods`.
2. Its finalizer is removed.
3. The uid is taken off the list, and the counter raised, in one write.

After a crash, the list and the finalizer together say which of these is next.

Read `controller.py`, then `tally.py` (where the Job stands), `verdict.py` (whether it is over),
`accounting.py` (the three writes) and `scaling.py` (which pods to start or stop). `outcomes.py`,
`backoff.py`, `indexed_pods.py` and `states.py` serve those. `orphans.py` frees pods that no Job
will count.

Upstream: `Controller`, in pkg/controller/job.
Differs: the status follows the pods at once, where Kubernetes gathers changes for a second. A pod
that has been counted stays the Job's even if its labels stop matching.
"""
