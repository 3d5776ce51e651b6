"""Which fields of an object belong to whom: the arithmetic behind server-side apply.

A user applies a Deployment, and an autoscaler later sets its `replicas`. When the user applies a
manifest without `replicas`, should the field go? To answer that, `metadata.managedFields` records
for each writer, called a manager, the set of fields that it owns. A field goes when the last
manager that applied it leaves it out, and an apply that would change another's field is a conflict.

The items of a list can have separate owners only if the schema says how to tell them apart, as
`name` does for containers. Any other list is owned as a whole.

Read `sets` (what a set of fields is) and `structure` (how a value splits into fields). `comparing`
finds what a write changed. An apply goes through `checking`, `merging` and `pruning`. The registry
puts these together, and keeps the managers' entries.

Upstream: the library sigs.k8s.io/structured-merge-diff, as used in
staging/src/k8s.io/apimachinery/pkg/util/managedfields.
Differs: sets are computed on in their wire form, and are never parsed into another.
"""
