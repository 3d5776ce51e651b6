"""Publishes in every namespace the certificate by which pods know the API server.

A pod that talks to the API server needs the cluster's certificate authority, and can mount only
what is in its own namespace. So each namespace gets a ConfigMap `kube-root-ca.crt`, which is
mounted beside the pod's token as `ca.crt`. One that is edited or deleted is put back.

A terminating namespace is left alone, since the namespace controller is deleting that very
ConfigMap.

Upstream: `Publisher`, in pkg/controller/certificates/rootcacertpublisher.
Differs: the certificate comes from the cluster's own keys, not from a `--root-ca-file`.
"""

from kubeling.client.identity import controller_identity
from kubeling.machinery.identities import ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    is_terminating,
    name_of,
    namespace_of,
    with_annotations,
)
from kubeling.machinery.resources import CONFIG_MAPS, NAMESPACES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan, Update

_DESCRIPTION = "kubernetes.io/description"
_ANNOTATIONS = {
    _DESCRIPTION: "Contains a CA bundle that can be used to verify the kube-apiserver when using "
    "internal endpoints such as the internal service IP or kubernetes.default.svc. No other usage "
    "is guaranteed across distributions of Kubernetes clusters."
}


class RootCaPublisher(Controller[str]):
    name = "root-ca-certificate-publisher-controller"
    identity = controller_identity("root-ca-cert-publisher")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._data = {"ca.crt": manager.keys.authority.credential.certificate.decode()}
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._maps = self.watch(CONFIG_MAPS, _namespace_if_ours)

    def plan(self, key: str, now: float) -> Plan:
        namespace = self._namespaces.get(("", key))
        found = self._maps.get((key, ROOT_CA_CONFIG_MAP))
        if not namespace or is_terminating(namespace):
            return NOTHING_TO_DO
        if not found:
            meta = {"name": ROOT_CA_CONFIG_MAP, "namespace": key, "annotations": _ANNOTATIONS}
            return Plan([Create(CONFIG_MAPS, {"metadata": meta, "data": self._data})])
        if found.get("data") == self._data and annotations_of(found).get(_DESCRIPTION):
            return NOTHING_TO_DO
        described = with_annotations(found, _ANNOTATIONS)
        return Plan([Update(CONFIG_MAPS, described | {"data": self._data})])


def _namespace_if_ours(config_map: Object) -> list[str]:
    return [namespace_of(config_map)] if name_of(config_map) == ROOT_CA_CONFIG_MAP else []
