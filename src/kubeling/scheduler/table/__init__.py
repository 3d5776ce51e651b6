"""The cluster as a table with a row for each node, so that a plugin judges all nodes at once.

kube-scheduler calls each plugin once for each node. In Python that would be tens of thousands of
calls for one pod among 5,000 nodes. So each fact is a NumPy array, a column, and a filter is one
comparison that runs in C. For a pod that requests 2 CPUs:

    row                                  0      1      2
    allocatable, in millicores        4000   4000   8000
    requested by the node's pods      3000   1000   7000
    requested > allocatable - 2000    True  False   True    "2 Insufficient cpu"

A column is made when a plugin first asks for it, and is then kept current: placing the pod adds
2000 to row 1. No answer depends on which columns exist or on the order of the rows, so a fork,
which builds its table afresh, decides as its parent does.

Read `columns` (the types), `nodes` (columns from Node objects), `shapes` (what a pod adds to its
node), `tallies` (columns that sum those up), `table` (the whole) and `view` (what-ifs).
`selections` and `terms` serve the plugins that select pods by label.

Upstream: `NodeInfo`, in pkg/scheduler/framework/types.go, and `Snapshot`, in
pkg/scheduler/backend/cache.
Differs: upstream keeps one struct for each node, and updates a snapshot of them before each cycle.
Here a cycle reads the live table, which nothing changes until the cycle awaits.
"""
