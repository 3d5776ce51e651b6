"""Publishes in every namespace the certificate by which pods know the API server."""

from kubeling.machinery.identities import ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import (
    annotations_of,
    is_terminating,
    name_of,
    namespace_of,
    with_metadata,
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

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._data = {"ca.crt": manager.keys.authority.credential.certificate.decode()}
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._maps = self.watch(
            CONFIG_MAPS, lambda obj: [namespace_of(obj)] * (name_of(obj) == ROOT_CA_CONFIG_MAP)
        )

    def plan(self, key: str, now: float) -> Plan:
        namespace, found = (
            self._namespaces.get(("", key)),
            self._maps.get((key, ROOT_CA_CONFIG_MAP)),
        )
        if not namespace or is_terminating(namespace):
            return NOTHING_TO_DO
        if not found:
            meta = {"name": ROOT_CA_CONFIG_MAP, "namespace": key, "annotations": _ANNOTATIONS}
            return Plan([Create(CONFIG_MAPS, {"metadata": meta, "data": self._data})])
        if found.get("data") == self._data and annotations_of(found).get(_DESCRIPTION):
            return NOTHING_TO_DO
        described = with_metadata(found, annotations=annotations_of(found) | _ANNOTATIONS)
        return Plan([Update(CONFIG_MAPS, described | {"data": self._data})])
