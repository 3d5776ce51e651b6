"""Gives every namespace its `default` ServiceAccount.

A pod that names no account runs as `default`, and admission refuses the pod if that does not exist.
So this controller creates it in each new namespace, and again if it is deleted. A terminating
namespace is left alone, since the namespace controller is deleting that very account.

Upstream: `ServiceAccountsController`, in pkg/controller/serviceaccount.
Differs: the name is fixed, where Kubernetes' constructor takes a list of accounts.
"""

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import is_terminating, name_of, namespace_of
from kubeling.machinery.resources import NAMESPACES, SERVICE_ACCOUNTS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan


class ServiceAccountController(Controller[str]):
    name = "serviceaccount-controller"
    identity = controller_identity("service-account-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._accounts = self.watch(SERVICE_ACCOUNTS, lambda account: [namespace_of(account)])

    def plan(self, key: str, now: float) -> Plan:
        namespace = self._namespaces.get(("", key))
        if not namespace or is_terminating(namespace) or self._accounts.get((key, "default")):
            return NOTHING_TO_DO
        return Plan([Create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": key}})])
