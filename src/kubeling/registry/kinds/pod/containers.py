"""A pod's containers: ordinary, init and ephemeral.

Names are unique across all three lists. An init container has no probes or hooks unless it is a
sidecar, and an ephemeral one has no ports or resources either, since the pod is placed already.

Upstream: validateContainers, validateInitContainers and validateEphemeralContainers, in
pkg/apis/core/validation/validation.go.
"""

from collections.abc import Iterable

from kubeling.machinery import names
from kubeling.registry.kinds.pod.environment import check_env, check_env_from
from kubeling.registry.kinds.pod.probes import (
    check_lifecycle,
    check_readiness_probe,
    check_restarting_probe,
)
from kubeling.registry.kinds.pod.resources import (
    check_container_claims,
    check_requirements,
    check_resize_policies,
)
from kubeling.registry.kinds.pod.security import check_container_security
from kubeling.registry.kinds.pod.structs import among, check_present
from kubeling.registry.kinds.pod.volumes import Volumes, check_mounts
from kubeling.registry.validation.checks import Check, Field, Seen, passes_once
from kubeling.rules.pods import is_sidecar


@passes_once
def _check_ports(ports: Field) -> None:
    seen: Seen = set()
    for port in ports:
        if (name := port["name"].matches(names.port_name)) and not names.port_name(name.value):
            name.unique(seen)
        if port["containerPort"].value:
            port["containerPort"].between(1, 65535)
        else:
            port["containerPort"].missing()
        port["hostPort"].between(1, 65535)
        port["protocol"].one_of("SCTP", "TCP", "UDP")


_FIELDS: dict[str, Check] = {
    "imagePullPolicy": among("Always", "IfNotPresent", "Never"),
    "terminationMessagePolicy": among("File", "FallbackToLogsOnError"),
    "ports": _check_ports,
    "env": check_env,
    "envFrom": check_env_from,
    "resources": check_requirements,
    "securityContext": check_container_security,
}
_PROBES: dict[str, Check] = {
    "livenessProbe": check_restarting_probe,
    "readinessProbe": check_readiness_probe,
    "startupProbe": check_restarting_probe,
}
_PROBES_AND_HOOKS = ("lifecycle", *_PROBES)
_NOT_EPHEMERAL = (*_PROBES_AND_HOOKS, "ports", "resources", "resizePolicy")


def check_containers(spec: Field, volumes: Volumes) -> list[Field]:
    """Returns the containers of all three lists."""
    main, init = list(spec["containers"].required()), list(spec["initContainers"])
    ephemeral = list(spec["ephemeralContainers"])
    everything = [*main, *init, *ephemeral]
    seen: Seen = set()
    for container in everything:
        container["name"].required().matches(names.dns_label).unique(seen)
        _check_common(container, spec, volumes)
    for container in main:
        _check_probes_and_hooks(container, spec)
    _check_host_ports(main)
    for container in init:
        _check_init(container, spec)
    targets = {target["name"].value for target in (*main, *init)} if ephemeral else set()
    for container in ephemeral:
        _check_ephemeral(container, targets)
    return everything


def _check_common(container: Field, spec: Field, volumes: Volumes) -> None:
    container["image"].required()
    check_present(container, _FIELDS)
    check_mounts(container, volumes)
    if "claims" in container.value["resources"]:
        check_container_claims(container["resources"]["claims"], spec["resourceClaims"])
    if "resizePolicy" in container.value:
        check_resize_policies(container["resizePolicy"], spec["restartPolicy"].value)


def _check_probes_and_hooks(container: Field, spec: Field) -> None:
    check_present(container, _PROBES)
    if "lifecycle" in container.value:
        check_lifecycle(container["lifecycle"], spec["terminationGracePeriodSeconds"].value)


def _check_host_ports(containers: Iterable[Field]) -> None:
    taken: Seen = set()
    for port in (port for container in containers for port in container["ports"]):
        if number := port.value.get("hostPort"):
            address = f"{port.value['protocol']}/{port.value.get('hostIP', '')}/{number}"
            port["hostPort"].holding(address).unique(taken)


def _check_init(container: Field, spec: Field) -> None:
    # Init containers run one at a time, so each is checked as if it were the only one.
    if "ports" in container.value:
        _check_host_ports(spec["initContainers"].holding([container.value]))
    if is_sidecar(container.value):
        _check_probes_and_hooks(container, spec)
    else:
        for name in _PROBES_AND_HOOKS:
            container[name].absent(
                "may not be set for init containers without restartPolicy=Always"
            )


def _check_ephemeral(container: Field, targets: set[str]) -> None:
    reason = "cannot be set for an Ephemeral Container"
    if (target := container["targetContainerName"]) and target.value not in targets:
        target.not_found()
    for name in _NOT_EPHEMERAL:
        if container[name] and (name != "resources" or container[name].value):
            container[name].forbidden(reason)
    for mount in container["volumeMounts"]:
        mount["subPath"].absent(reason)
        mount["subPathExpr"].absent(reason)
