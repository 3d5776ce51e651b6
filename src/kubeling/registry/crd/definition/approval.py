"""A definition in one of Kubernetes' own groups must say where it was approved.

Groups under `k8s.io` and `kubernetes.io` look official. So a definition in one needs the annotation
`api-approved.kubernetes.io`, with the URL of its review or a text that begins with `unapproved`.

Upstream: `GetAPIApprovalState`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apihelpers.
"""

from collections.abc import Mapping

from kubeling.machinery.urls import parse_request_url
from kubeling.registry.validation.checks import Field

_ANNOTATION = "api-approved.kubernetes.io"
_SEE = "see https://github.com/kubernetes/enhancements/pull/1111"
_DEMANDS = {
    "MissingAnnotation": f'protected groups must have approval annotation "{_ANNOTATION}", {_SEE}',
    "InvalidAnnotation": f'protected groups must have approval annotation "{_ANNOTATION}" with '
    f'either a URL or a reason starting with "unapproved", {_SEE}',
}


def approval_condition(group: str, annotations: Mapping[str, str]) -> tuple[bool, str, str] | None:
    """Whether it is approved, with the reason and the message. None for any other group."""
    if not f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        return None
    text = annotations.get(_ANNOTATION, "")
    if text.startswith("unapproved"):
        return False, "UnapprovedAnnotation", f'not approved: "{text}"'
    if _is_url(text):
        return True, "ApprovedAnnotation", f"approved in {text}"
    reason = "InvalidAnnotation" if text else "MissingAnnotation"
    return False, reason, _DEMANDS[reason]


def check_approval(definition: Field) -> None:
    annotations = definition["metadata"]["annotations"]
    condition = approval_condition(definition["spec"]["group"].value, annotations.value or {})
    match condition:
        case _, "MissingAnnotation", message:
            annotations.key(_ANNOTATION).missing(message)
        case _, "InvalidAnnotation", message:
            annotations.key(_ANNOTATION).invalid(message)


def _is_url(text: str) -> bool:
    try:
        url = parse_request_url(text)
    except ValueError:
        return False
    return bool(url.scheme and url.host)
