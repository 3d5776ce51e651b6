"""What a test does to a cluster: apply, wait, move time, inject faults and fork.

A test against a real cluster sleeps and polls, since it cannot know when the controllers are done.
Here they share the process, which counts the work in flight. So `settle` returns exactly when
nothing is left to do, a virtual clock can jump to the next timer, and a settled cluster can be
copied. The trap is a cluster that never settles, which `spinning` tells from one that is only busy.

Read `operations` first, which is all that a caller can ask, and then `running` and `snapshots` for
starts and forks. `applying`, `waiting`, `behaviour`, `faults` and `diagnosis` each serve a few
operations. `faulty_link` disturbs components instead of outside clients, and `history` words the
output of `kubeling history`. `api` is what the operations on objects need of a cluster, which
`local_api` gives for one in this process, and `connected` for any other.

Upstream: none; tests there use test/integration/framework, and poll in real time.
Differs: a test can know that the cluster is at rest, and can move its clock.
"""
