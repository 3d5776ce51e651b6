"""A test on a cluster that runs elsewhere, and that others use too: `Cluster.connect`.

A cluster in memory is thrown away after the test. This one must be left as it was found. So the
test gets a namespace of its own, and what it creates outside that is remembered, and removed at the
end. The trap is a CustomResourceDefinition that two tests apply at the same time: the first to end
must not delete it, and with it the other's objects.

Read `cluster` first. `remote_api` serves the operations over HTTPS, `belongings` keeps track of
what the test has made, `removal` takes that away, and `diagnosis` reports on it.

Upstream: `Framework`, in test/e2e/framework, gives each test a namespace and deletes it.
Differs: this also removes what was applied outside the namespace.
"""
