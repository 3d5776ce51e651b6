"""The names of the other objects in its namespace that a pod's spec refers to.

A kubelet watches these objects, and the node authorizer lets it read only these. A reference that
is missed here would leave a pod unable to start on a joined node.

Upstream: `VisitPodSecretNames` and its neighbours, in pkg/api/v1/pod.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import Object, dig
from kubeling.rules.pods import all_containers

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


def projections(spec: Object) -> Iterator[Object]:
    """The sources of all of a pod's projected volumes."""
    for volume in spec.get("volumes", ()):
        yield from dig(volume, "projected", "sources", default=())


def secret_names(spec: Object) -> list[str]:
    found = [reference.get("name") for reference in spec.get("imagePullSecrets", ())]
    found += _in_containers_and_projections(spec, "secret")
    for volume in spec.get("volumes", ()):
        for source in volume.values():
            found.append(dig(source, "secretName"))
            found += (dig(source, ref, "name") for ref in ("secretRef", "nodePublishSecretRef"))
    return list(filter(None, found))


def config_map_names(spec: Object) -> list[str]:
    found = list(_in_containers_and_projections(spec, "configMap"))
    found += (dig(volume, "configMap", "name") for volume in spec.get("volumes", ()))
    return list(filter(None, found))


def claim_names(pod: Object) -> Iterator[str]:
    """A pod's PersistentVolumeClaims, with those that are made for its ephemeral volumes."""
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata'].get('name', '')}-{volume['name']}"


def _in_containers_and_projections(spec: Object, kind: str) -> Iterator[str | None]:
    for container in all_containers(spec):
        for source in container.get("envFrom", ()):
            yield dig(source, f"{kind}Ref", "name")
        for variable in container.get("env", ()):
            yield dig(variable, "valueFrom", f"{kind}KeyRef", "name")
    for source in projections(spec):
        yield dig(source, kind, "name")
