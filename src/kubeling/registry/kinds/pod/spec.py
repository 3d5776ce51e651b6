"""The validation of a pod's spec, in a pod or in a template."""

from collections.abc import Hashable

from kubeling.model import names
from kubeling.registry.checks import Field, passes_once
from kubeling.registry.kinds.pod.resources import check_requirements
from kubeling.registry.metadata_checks import check_annotations, check_labels


def check_template(template: Field) -> None:
    check_labels(template["labels"].holding(template["metadata"]["labels"].value))
    check_annotations(template["annotations"].holding(template["metadata"]["annotations"].value))
    check_pod_spec(template["spec"])
    template["spec"]["ephemeralContainers"].absent(
        "ephemeral containers not allowed in pod template"
    )


@passes_once
def check_pod_spec(spec: Field) -> None:
    volumes: set[Hashable] = set()
    for volume in spec["volumes"]:
        volume["name"].required().matches(names.dns_label).unique(volumes)
    containers: set[Hashable] = set()
    for container in (*spec["containers"].required(), *spec["initContainers"]):
        container["name"].required().matches(names.dns_label).unique(containers)
        _check_container(container, volumes)
    spec["restartPolicy"].one_of("Always", "OnFailure", "Never")
    spec["dnsPolicy"].one_of("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None")
    check_labels(spec["nodeSelector"])
    for name in ("nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"):
        spec[name].matches(names.dns_subdomain)
    for name in ("hostname", "subdomain"):
        spec[name].matches(names.dns_label)
    spec["activeDeadlineSeconds"].between(1, 2**31 - 1)
    for toleration in spec["tolerations"]:
        toleration["key"].matches(names.qualified_name)
        toleration["operator"].one_of("Equal", "Exists")
        toleration["effect"].one_of("NoSchedule", "PreferNoSchedule", "NoExecute")


def _check_container(container: Field, volumes: set[Hashable]) -> None:
    container["image"].required()
    container["imagePullPolicy"].one_of("Always", "IfNotPresent", "Never")
    container["terminationMessagePolicy"].one_of("File", "FallbackToLogsOnError")
    port_names: set[Hashable] = set()
    for port in container["ports"]:
        port["name"].unique(port_names)
        if port["containerPort"].value:
            port["containerPort"].between(1, 65535)
        else:
            port["containerPort"].missing()
        port["hostPort"].between(1, 65535)
        port["protocol"].one_of("SCTP", "TCP", "UDP")
    for variable in container["env"]:
        variable["name"].required()
    for mount in container["volumeMounts"]:
        if mount["name"].required().value not in volumes:
            mount["name"].not_found()
        mount["mountPath"].required()
    check_requirements(container["resources"])
