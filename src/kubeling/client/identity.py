"""Whom a component's requests come from.

Every component makes a client of its own from an `Identity`, and uses no other. So who a component
is, for admission and in `managedFields`, is decided here and nowhere else.

Upstream: the client builders, in staging/src/k8s.io/controller-manager/pkg/clientbuilder.
Differs: in the API server's process, every component is the user `system:apiserver`.
"""

from typing import NamedTuple

from kubeling.machinery.users import LOOPBACK, User


class Identity(NamedTuple):
    component: str
    """Such as `replicaset-controller`. Over HTTPS it is sent in the User-Agent."""
    field_manager: str
    user: User = LOOPBACK
    """Counts in the API server's process only. Over HTTPS, the connection proves the user."""


KUBELING = Identity("kubeling", "kubeling")
"""For the informers, which all components share, and for what Kubeling does on its own account."""
API_SERVER = Identity("kube-apiserver", "kube-apiserver")
SCHEDULER = Identity("kube-scheduler", "kube-scheduler")
KUBELET = Identity("kubelet", "kubelet")


def controller_identity(name: str) -> Identity:
    return Identity(name, "kube-controller-manager")
