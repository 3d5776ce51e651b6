"""A definition in one of Kubernetes' own groups must say where it was approved."""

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
    """Whether it conforms, with the reason and the message. None if the group is anybody's."""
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
    state = approval_condition(definition["spec"]["group"].value, annotations.value or {})
    if state and state[1] == "MissingAnnotation":
        annotations.key(_ANNOTATION).missing(state[2])
    elif state and state[1] == "InvalidAnnotation":
        annotations.key(_ANNOTATION).invalid(state[2])


def _is_url(text: str) -> bool:
    try:
        url = parse_request_url(text)
    except ValueError:
        return False
    return bool(url.scheme and url.host)
