"""Base classes that several plugins build on.

`scorer` serves the two plugins that score by how full a node is, and `volume_claims` the four that
read a pod's PersistentVolumeClaims. Read each along with one of its users.

Upstream: pkg/scheduler/framework/plugins/helper.
Differs: each of upstream's volume plugins looks a pod's claims up for itself.
"""
