"""What the API server fills in where a pod template leaves a field open.

The API server applies these to every workload. Controllers apply them to the template in a
ControllerRevision, which is stored as it came, and may be older than a default.

Upstream: pkg/apis/core/v1/defaults.go.
"""

import re

from kubeling.machinery.objects import EMPTY, Object, filled, updated
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.schema.defaulting import Default

_FILE_MODE = 0o644
_HOST_LABEL = "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*"
_PATH_STEP = r"[a-z0-9]+((__|[._]|-+)[a-z0-9]+)*"
_IMAGE = (
    rf"(({_HOST_LABEL}(\.{_HOST_LABEL})*|\[[0-9a-fA-F:]+\])(:[0-9]+)?/)?"
    rf"(?P<path>{_PATH_STEP}(/{_PATH_STEP})*)(:(?P<tag>\w[\w.-]{{0,127}}))?"
    r"(?P<digest>@sha(256:[0-9a-f]{64}|384:[0-9a-f]{96}|512:[0-9a-f]{128}))?"
)


def rounded(amounts: dict[str, str]) -> dict[str, str]:
    """Nothing is counted more finely than in thousandths."""
    coarse = {name: _in_thousandths(text) for name, text in amounts.items()}
    return amounts if coarse == amounts else coarse


def _in_thousandths(text: str) -> str:
    quantity = parse_quantity(text)
    if quantity.nanos % 10**6 == 0:
        return text
    away_from_zero = quantity.milli - (quantity.nanos < 0)
    return str(Quantity(away_from_zero * 10**6, quantity.style))


def rounding(*fields: str) -> Default:
    """The default of a struct whose fields of these names are lists of amounts."""

    def default(struct: Object) -> Object:
        result = struct | {name: rounded(struct[name]) for name in fields if struct.get(name)}
        return struct if result == struct else result

    return default


_round_overhead = rounding("overhead")
_round_status = rounding("capacity", "allocatedResources")


def _constants(**values: object) -> Default:
    return lambda struct: filled(struct, **values)


def pull_policy(image: str) -> str:
    """Always for an image whose tag floats. What is no reference at all has no such tag."""
    found = re.fullmatch(_IMAGE, image, re.ASCII)
    if not found or len(found["path"]) > 255 or re.fullmatch("[0-9a-f]{64}", image):
        return "IfNotPresent"
    floating = found["tag"] == "latest" or not (found["tag"] or found["digest"])
    return "Always" if floating else "IfNotPresent"


def _container(container: Object) -> Object:
    if "imagePullPolicy" not in container:
        container = container | {"imagePullPolicy": pull_policy(container.get("image", ""))}
    return filled(
        container, terminationMessagePath="/dev/termination-log", terminationMessagePolicy="File"
    )


def _spec(spec: Object) -> Object:
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    if account and not spec.get("serviceAccountName") == spec.get("serviceAccount") == account:
        spec = updated(spec, serviceAccountName=account, serviceAccount=account)
    return filled(
        _round_overhead(spec),
        dnsPolicy="ClusterFirst",
        restartPolicy="Always",
        securityContext=EMPTY,
        terminationGracePeriodSeconds=30,
        schedulerName="default-scheduler",
    )


CLAIM_DEFAULTS: dict[str, Default] = {
    "core.v1.PersistentVolumeClaimSpec": lambda spec: filled(spec, volumeMode="Filesystem"),
    "core.v1.PersistentVolumeClaimStatus": lambda s: filled(_round_status(s), phase="Pending"),
    "core.v1.VolumeResourceRequirements": rounding("limits", "requests"),
}
TEMPLATE_DEFAULTS: dict[str, Default] = {
    **CLAIM_DEFAULTS,
    "core.v1.PodSpec": _spec,
    "core.v1.Container": _container,
    "core.v1.EphemeralContainer": _container,
    "core.v1.ResourceRequirements": rounding("limits", "requests"),
    "core.v1.Probe": _constants(
        timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3
    ),
    "core.v1.HTTPGetAction": _constants(path="/", scheme="HTTP"),
    "core.v1.ObjectFieldSelector": _constants(apiVersion="v1"),
    "core.v1.Volume": lambda volume: filled(volume, emptyDir=EMPTY if len(volume) == 1 else None),
    "core.v1.HostPathVolumeSource": _constants(type=""),
    "core.v1.ConfigMapVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.SecretVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.DownwardAPIVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.ProjectedVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.ServiceAccountTokenProjection": _constants(expirationSeconds=3600),
}
