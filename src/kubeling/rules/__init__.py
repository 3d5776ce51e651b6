"""What several components must agree on about particular kinds.

The scheduler decides that a pod fits a node, and the kubelet checks that again. If they added up
its requests differently, the pod would be placed and then refused, over and over. Components may
not import each other, so each such rule is written once, here, as functions of objects without I/O.
What holds for every kind is in `machinery`.

The modules stand alone. `pods` is the one that nearly everybody uses, and `taints`,
`node_affinity`, `volume_matching`, `rbac` and `quota` each explain one mechanism.

Upstream: staging/src/k8s.io/component-helpers.
Differs: it also holds rules that upstream keeps inside one component and imports from there.
"""
