"""API Priority and Fairness: one client's hot loop must not hold up the others.

A FlowSchema sorts each request into a *priority level*, such as `leader-election` or
`workload-low`, and into a *flow* within it, which is usually the requests of one user. The level
`exempt`, for administrators and health probes, never waits. The others compete for two things:

- *Seats* bound how many requests are under way, as while a webhook answers. Each level has its own.
- *Turns* bound how much work a pass of the event loop begins. One thread serves everybody, so 200
  requests that all have a seat would still keep the next waiting until each had run.

Both are given to the waiting flows in rotation, so a flow with one request does not stand behind
another's hundred.

    flow_control    the way of a request through the rest
    classifying     finds its FlowSchema and flow
    seats, turns    the two things that it waits for
    fair_queue      the rotation

Upstream: staging/src/k8s.io/apiserver/pkg/util/flowcontrol, which needs no turns, since Go's
runtime preempts.
Differs: each flow has a queue of its own, where Kubernetes deals it a hand of shared ones. Every
request takes one seat, and levels lend each other none: here it is turns that limit speed, and an
idle level uses none. The components in this process take their turns in `clock/turns.py`.
"""
