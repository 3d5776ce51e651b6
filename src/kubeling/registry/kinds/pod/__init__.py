"""Pod, and the rules for the pod templates that workloads carry.

A pod is almost immutable, since a kubelet is acting on it. Each change that is allowed has a
subresource of its own, and so a permission of its own: binding.py, status.py, resize.py,
ephemeral.py and eviction.py.

Read kind.py first, then validation.py and updates.py. spec.py checks a spec, in a pod or in a
template, and hands each part to the module of that name. The pods of one workload share their spec,
so checks marked `passes_once` run only for the first of them.

Upstream: pkg/registry/core/pod; pkg/apis/core/validation/validation.go.
Differs: a valid spec is remembered by its identity, where Kubernetes checks each pod anew.
"""
