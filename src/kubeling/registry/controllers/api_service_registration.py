"""Keeps a local APIService for each version of a group that custom resources are served in.

`kubectl get apiservices` lists every group, not only those of extension servers. So defining
`widgets.example.com` in `v1` brings the APIService `v1.example.com`, which goes again with the last
definition in that version. The key is the API version, since many definitions can share one.

An APIService without the label `kube-aggregator.kubernetes.io/automanaged: "true"` is left alone:
a user who hands the group to an extension server must not be overruled.

Upstream: crdRegistrationController, in pkg/controlplane/controller/crdregistration, and
autoRegisterController, in staging/src/k8s.io/kube-aggregator/pkg/controllers/autoregister.
Differs: one controller does both jobs, and `bootstrap` creates those of the built-in groups.
"""

from kubeling.client.identity import API_SERVER
from kubeling.machinery.objects import Object, labels_of
from kubeling.machinery.resources import API_SERVICES, CRDS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Delete, Plan, Update
from kubeling.registry.aggregator.delegation import api_version_of
from kubeling.registry.kinds.apiregistration.local import AUTOMANAGED, local_service, service_name
from kubeling.registry.rest.registry import Registry


class RegistrationController(Controller[str]):
    name = "autoregister"
    identity = API_SERVER

    def __init__(self, _registry: Registry, manager: Manager) -> None:
        super().__init__(manager)
        self._definitions = self.watch(CRDS, _served_versions)
        self._services = self.watch(API_SERVICES, _unless_built_in)

    def plan(self, key: str, now: float) -> Plan:
        current = self._services.get(("", service_name(key)))
        if current and labels_of(current).get(AUTOMANAGED) != "true":
            return NOTHING_TO_DO
        if not any(key in _served_versions(definition) for definition in self._definitions.all()):
            return Plan([Delete(API_SERVICES, current)] if current else [])
        wanted = local_service(key, "true")
        if not current:
            return Plan([Create(API_SERVICES, wanted)])
        if current["spec"] != wanted["spec"]:
            return Plan([Update(API_SERVICES, current | {"spec": wanted["spec"]})])
        return NOTHING_TO_DO


def _served_versions(definition: Object) -> list[str]:
    spec = definition["spec"]
    return [f"{spec['group']}/{each['name']}" for each in spec["versions"] if each["served"]]


def _unless_built_in(service: Object) -> list[str]:
    built_in = labels_of(service).get(AUTOMANAGED) == "onstart"
    return [] if built_in else [api_version_of(service["spec"])]
