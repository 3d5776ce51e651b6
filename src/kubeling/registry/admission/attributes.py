"""Ways to recognize an attempt, to change its object and to refuse it."""

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.resources import PODS, Resource
from kubeling.registry.rest.attributes import AdmissionAttributes


def creates(attempt: AdmissionAttributes, resource: Resource) -> bool:
    return attempt.operation == "CREATE" and writes(attempt, resource)


def writes(attempt: AdmissionAttributes, resource: Resource) -> bool:
    """Whether it creates or updates an object of the resource itself, not a subresource."""
    request = attempt.request
    return request.kind.resource == resource and not request.subresource and bool(attempt.obj)


def resizes(attempt: AdmissionAttributes) -> bool:
    return attempt.request.subresource == "resize" and attempt.request.resource == PODS


def object_of(attempt: AdmissionAttributes) -> Object:
    assert attempt.obj is not None
    return attempt.obj


def spec_of(attempt: AdmissionAttributes) -> Object:
    assert attempt.obj is not None
    spec: Object = attempt.obj["spec"]
    return spec


def set_spec(attempt: AdmissionAttributes, spec: Object) -> None:
    if spec is not spec_of(attempt):
        attempt.obj = object_of(attempt) | {"spec": spec}


def refusal(attempt: AdmissionAttributes, *reasons: str) -> errors.Forbidden:
    request = attempt.request
    name = request.name or dig(attempt.obj, "metadata", "generateName", default="Unknown")
    distinct = list(dict.fromkeys(reasons))
    why = distinct[0] if len(distinct) == 1 else f"[{', '.join(distinct)}]"
    return errors.forbidden(request.resource, name, why)
