"""Whom a component's requests come from.

A policy such as "only the ReplicaSet controller may create pods here" goes by the user's name. So
each component has the name that it has in Kubernetes: a controller that of a ServiceAccount in
`kube-system`, and a kubelet that of its node. It makes a client of its own from an `Identity`, and
uses no other.

Upstream: the client builders, in staging/src/k8s.io/controller-manager/pkg/clientbuilder, as
`--use-service-account-credentials` chooses them.
Differs: in the API server's process a component is taken at its word. It has no token, and is not
authorized. The tests check that its default role would allow all that it does.
"""

from typing import NamedTuple

from kubeling.machinery.identities import (
    NODE_GROUP,
    NODE_PREFIX,
    account_groups,
    account_user_name,
)
from kubeling.machinery.users import AUTHENTICATED, LOOPBACK, MASTERS, User


class Identity(NamedTuple):
    component: str
    """Such as `replicaset-controller`. Over HTTPS it is sent in the User-Agent."""
    field_manager: str
    user: User
    """Counts in the API server's process only. Over HTTPS, the connection proves the user."""


def _of_program(name: str) -> Identity:
    return Identity(name, name, User(f"system:{name}", (AUTHENTICATED,)))


KUBELING = Identity("kubeling", "kubeling", LOOPBACK)
"""For the informers, which all components share, and for what Kubeling does on its own account."""
API_SERVER = Identity("kube-apiserver", "kube-apiserver", LOOPBACK)
SCHEDULER = _of_program("kube-scheduler")
PROXY = _of_program("kube-proxy")
CONTROLLER_MANAGER = _of_program("kube-controller-manager")


def controller_identity(account: str, field_manager: str = "kube-controller-manager") -> Identity:
    """The few controllers that use server-side apply in Kubernetes name a manager of their own."""
    groups = (*account_groups("kube-system"), AUTHENTICATED)
    return Identity(account, field_manager, User(account_user_name("kube-system", account), groups))


def kubelet_identity(node: str) -> Identity:
    return Identity("kubelet", "kubelet", User(NODE_PREFIX + node, (NODE_GROUP, AUTHENTICATED)))


def add_on_identity(name: str) -> Identity:
    """For a controller that Kubernetes leaves to an add-on, and so has no default role for."""
    return Identity(name, name, User(f"system:kubeling:{name}", (MASTERS, AUTHENTICATED)))
