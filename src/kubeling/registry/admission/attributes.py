"""What plugins do with `AdmissionAttributes`: recognize a write, change its object, refuse it.

The object may share parts with stored objects, so a plugin never edits it. It puts a changed copy
in `attributes.obj`.

Upstream: `Attributes` and `NewForbidden`, in staging/src/k8s.io/apiserver/pkg/admission.
"""

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.resources import PODS, Resource
from kubeling.registry.rest.attributes import AdmissionAttributes


def creates(attributes: AdmissionAttributes, resource: Resource) -> bool:
    return attributes.operation == "CREATE" and writes(attributes, resource)


def writes(attributes: AdmissionAttributes, resource: Resource) -> bool:
    """Whether the request creates or updates an object of this resource, not a subresource."""
    request = attributes.request
    return request.kind.resource == resource and not request.subresource and bool(attributes.obj)


def resizes(attributes: AdmissionAttributes) -> bool:
    """Whether the request is to a pod's `resize` subresource."""
    return attributes.request.subresource == "resize" and attributes.request.resource == PODS


def object_of(attributes: AdmissionAttributes) -> Object:
    """The new object. Not for a deletion, which has none."""
    assert attributes.obj is not None
    return attributes.obj


def spec_of(attributes: AdmissionAttributes) -> Object:
    spec: Object = object_of(attributes)["spec"]
    return spec


def set_spec(attributes: AdmissionAttributes, spec: Object) -> None:
    """An unchanged spec leaves the object as it is, which spares it a second decoding."""
    if spec is not spec_of(attributes):
        attributes.obj = object_of(attributes) | {"spec": spec}


def refusal(attributes: AdmissionAttributes, *reasons: str) -> errors.Forbidden:
    """The 403 to raise. It names an object that has no name yet by its `generateName`."""
    request = attributes.request
    name = request.name or dig(attributes.obj, "metadata", "generateName", default="Unknown")
    return errors.forbidden(request.resource, name, errors.aggregate(reasons))
