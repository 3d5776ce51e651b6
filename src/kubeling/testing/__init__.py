"""Ways into Kubeling for test suites: a pytest plugin, and stand-ins for envtest.

`plugin` gives each Python test a cluster of its own, or with `connecting` a namespace on a cluster
elsewhere, and `keeping` holds on to a failed test's.

Go suites use controller-runtime's envtest, which starts whichever `etcd` and `kube-apiserver` it
finds in a folder. `envtest` writes two scripts of those names, which run `etcd_stand_in` and
`apiserver_stand_in`, so such a suite needs no change. The scripts contain these modules' paths,
which must therefore stay as they are.

Upstream: none; envtest belongs to controller-runtime, and runs the real programs.
Differs: the stand-ins keep objects in memory, and can add controllers and simulated nodes.
"""
