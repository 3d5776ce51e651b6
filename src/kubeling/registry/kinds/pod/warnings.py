"""What is allowed in a pod or its template, but deprecated or probably a mistake.

Refusing a duplicate port or a dead annotation would break manifests that have always been accepted.
So the write succeeds, and kubectl prints these after `Warning:`.

Upstream: GetWarningsForPod and GetWarningsForPodTemplate, in pkg/api/pod/warnings.go.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.kinds.pod.affinity import PREFERRED, REQUIRED, pod_terms
from kubeling.registry.kinds.pod.annotations import (
    APP_ARMOR,
    CONTAINER_SECCOMP,
    POD_SECCOMP,
    profile_of,
)
from kubeling.registry.kinds.pod.claim_spec import claim_spec_warnings, size_warnings
from kubeling.registry.kinds.pod.disks import retired_source_warnings
from kubeling.registry.kinds.pod.node_selection import (
    DEPRECATED_NODE_LABELS,
    label_key_warnings,
    term_warnings,
)
from kubeling.registry.validation.address_warnings import address_warnings
from kubeling.registry.validation.checks import Field
from kubeling.rules.pods import CONTAINER_LISTS

_File = tuple[str, str]
"""Its path, and where it comes from."""

_MOST_WARNINGS = 100
_SYSCTLS = 'non-functional in v1.11+; use the "sysctls" field instead'
_DEAD_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": (
        'non-functional in v1.16+; use the "priorityClassName" field instead'
    ),
    "security.alpha.kubernetes.io/sysctls": _SYSCTLS,
    "security.alpha.kubernetes.io/unsafe-sysctls": _SYSCTLS,
}
_SECCOMP = 'non-functional in v1.27+; use the "seccompProfile" field instead'
_APP_ARMOR = 'deprecated since v1.30; use the "appArmorProfile" field instead'
_NULL_SELECTOR = "a null labelSelector results in matching no pod"
_FILES_FROM = {"configMap": "ConfigMap", "secret": "Secret", "downwardAPI": "DownwardAPI"}


def hostname_warnings(name: str, used_in: str = "Pod names and hostnames") -> list[str]:
    if not (complaints := names.dns_label(name)):
        return []
    return [
        f"metadata.name: this is used in {used_in}, which can result in surprising behavior; "
        f"a DNS label is recommended: [{' '.join(complaints)}]"
    ]


def template_warnings(template: Object, path: str) -> list[str]:
    """`path` is that of the template, or empty for a pod."""
    if not path and "annotations" not in template["metadata"]:
        return _of_pod_spec(template["spec"])
    root = Field(template, step=path)
    of_spec = _of_spec(root["spec"]) if path else _of_pod_spec(template["spec"])
    return [*_of_annotations(root["metadata"]["annotations"], root["spec"]), *of_spec]


@once_per_value
def _of_pod_spec(spec: Object) -> list[str]:
    return _of_spec(Field(spec, step="spec"))


def _of_spec(spec: Field) -> list[str]:
    containers = _containers(spec)
    found = chain(
        _of_placement(spec),
        *map(_of_volume, spec["volumes"]),
        *map(_of_container, containers),
        _of_ports(port for container in containers for port in container["ports"]),
        _of_the_rest(spec),
    )
    return list(islice(found, _MOST_WARNINGS))


def _containers(spec: Field) -> list[Field]:
    return [container for name in CONTAINER_LISTS for container in spec[name]]


def _of_placement(spec: Field) -> Iterator[str]:
    for key, entry in spec["nodeSelector"].entries():
        if key in DEPRECATED_NODE_LABELS:
            yield f"{entry.path}: {DEPRECATED_NODE_LABELS[key]}"
    selecting = list(spec["topologySpreadConstraints"])
    for constraint in selecting:
        yield from label_key_warnings(constraint["topologyKey"])
    if affinity := spec["affinity"]:
        for term in affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
            yield from term_warnings(term)
        for weighted in affinity["nodeAffinity"][PREFERRED]:
            yield from term_warnings(weighted["preference"])
        selecting += pod_terms(affinity)
    for selector in (term["labelSelector"] for term in selecting):
        if not selector:
            yield f"{selector.path}: {_NULL_SELECTOR}"


def _of_annotations(annotations: Field, spec: Field) -> Iterator[str]:
    if not annotations:
        return
    advice, shared = dict(_DEAD_ANNOTATIONS), spec["securityContext"]
    if not shared["seccompProfile"]:
        advice[POD_SECCOMP] = _SECCOMP
    for container in _containers(spec):
        name, own = container["name"].value, container["securityContext"]
        if not own["seccompProfile"]:
            advice[CONTAINER_SECCOMP + name] = _SECCOMP
        annotated = profile_of(annotations.value.get(APP_ARMOR + name))
        is_as_the_pod = annotated and annotated == shared["appArmorProfile"].value
        if not own["appArmorProfile"] and not is_as_the_pod:
            advice[APP_ARMOR + name] = _APP_ARMOR
    for key, entry in annotations.entries():
        if key in advice:
            yield f"{entry.path}: {advice[key]}"


def _of_volume(volume: Field) -> Iterator[str]:
    yield from retired_source_warnings(volume)
    if dig(volume.value, "ephemeral", "volumeClaimTemplate", "spec") is not None:
        claim = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
        yield from claim_spec_warnings(claim.value, claim.path)
    name, sources = volume.value["name"], dig(volume.value, "projected", "sources")
    files = [file for source in sources or [volume.value] for file in _files_of(source)]
    for (first, first_origin), (second, origin) in _overlaps(files):
        if sources:
            clash = f'"{second}" ({origin}) with "{first}" ({first_origin})'
            yield f'volume "{name}" (Projected): overlapping paths: {clash}'
        else:
            yield f'volume "{name}" ({origin}): overlapping paths: "{second}" with "{first}"'
    if EMPTY in (sources or ()):
        yield f'volume "{name}" (Projected) has no sources provided'


def _overlaps(files: list[_File]) -> Iterator[tuple[_File, _File]]:
    """Once they are sorted, the files at or under a path come straight after it."""
    ordered = sorted((f"{path}/", index) for index, (path, _) in enumerate(files))
    for position, (folder, index) in enumerate(ordered):
        for later in range(position + 1, len(ordered)):
            path, other = ordered[later]
            if not path.startswith(folder):
                break
            yield files[min(index, other)], files[max(index, other)]


def _files_of(source: Object) -> Iterator[_File]:
    for field, part in source.items():
        if field == "serviceAccountToken":
            yield part["path"].rstrip("/"), "ServiceAccountToken"
        elif field in _FILES_FROM:
            name = part.get("name") or part.get("secretName")
            origin = f'{_FILES_FROM[field]} "{name}"' if name else _FILES_FROM[field]
            yield from ((item["path"].rstrip("/"), origin) for item in part.get("items", ()))


def _of_sizes(amounts: Field) -> Iterator[str]:
    for name in ("memory", "ephemeral-storage") if amounts else ():
        yield from size_warnings(amounts.key(name))


def _of_container(container: Field) -> Iterator[str]:
    for side in ("limits", "requests"):
        yield from _of_sizes(container["resources"][side])
    defined = set()
    for index, variable in enumerate(container.value.get("env", ())):
        name, value = variable["name"], variable.get("value", "")
        extends_itself = f"$({name})" in value and value != f"$({name})"
        if name in defined and not extends_itself:
            yield (
                f'{container["env"][index].path}: hides previous definition of "{name}", '
                "which may be dropped when using apply"
            )
        defined.add(name)


def _of_ports(ports: Iterable[Field]) -> Iterator[str]:
    by_number: dict[tuple[int, str], list[Field]] = {}
    by_name: dict[str, Field] = {}
    for port in ports:
        if "hostIP" in port.value and "hostPort" not in port.value:
            yield (
                f"{port.path}: hostIP set without hostPort: {{Name:{port['name'].value or ''} "
                f"HostPort:0 ContainerPort:{port['containerPort'].value} "
                f"Protocol:{port['protocol'].value} HostIP:{port['hostIP'].value}}}"
            )
        alike = by_number.setdefault((port.value["containerPort"], port.value["protocol"]), [])
        for earlier in alike[:_MOST_WARNINGS]:
            if clash := _clash(earlier.value, port.value):
                yield f"{port.path}: {clash} port definition with {earlier.path}"
        alike.append(port)
        if (name := port["name"].value) and (first := by_name.setdefault(name, port)) is not port:
            yield (
                f'{port.path}: duplicate port name "{name}" with {first.path}, services and '
                f"probes that select ports by name will use {first.path}"
            )


def _clash(left: Object, right: Object) -> str:
    same_port = left.get("hostPort") == right.get("hostPort")
    if same_port and left.get("hostIP") == right.get("hostIP"):
        return "duplicate"
    if "hostPort" not in left or "hostPort" not in right:
        return "overlapping"
    one_has_address = ("hostIP" in left) != ("hostIP" in right)
    return "dangerously ambiguous" if same_port and one_has_address else ""


def _repeats(items: Field, key: str) -> Iterator[str]:
    seen = set()
    for field in (item[key] for item in items):
        if (value := field.value or "") in seen:
            yield f'{field.path}: duplicate {key} "{value}"'
        seen.add(value)


def _of_the_rest(spec: Field) -> Iterator[str]:
    aliases, secrets = spec["hostAliases"], spec["imagePullSecrets"]
    yield from _repeats(aliases, "ip")
    yield from _repeats(secrets, "name")
    yield from (f'{s["name"].path}: invalid empty name ""' for s in secrets if not s["name"])
    yield from _of_sizes(spec["overhead"])
    if (grace := spec["terminationGracePeriodSeconds"]).value < 0:
        yield f"{grace.path}: must be >= 0; negative values are invalid and will be treated as 1"
    for address in (*spec["dnsConfig"]["nameservers"], *(alias["ip"] for alias in aliases)):
        yield from address_warnings(address)
