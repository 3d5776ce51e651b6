"""The `scale` subresource of a custom resource, over the fields that its definition points at.

`kubectl scale` and the autoscaler know nothing of widgets. They read and write a Scale, and the
definition says with `specReplicasPath` and two other paths where its fields are in the object.

Upstream: `ScaleREST`, in staging/src/k8s.io/apiextensions-apiserver/pkg/registry/customresource.
"""

from typing import Any

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig, filled, text_at
from kubeling.machinery.resources import SCALE
from kubeling.registry.rest.kind import Kind, View
from kubeling.registry.validation.checks import Check, Field

_SHOWN = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
_SCALE_KIND = Kind(SCALE)
_MOST_REPLICAS = 2**31 - 1


class Scaling:
    """`paths` is the `subresources.scale` of one version."""

    def __init__(self, paths: Object) -> None:
        self._wanted, self._actual, self._selector = (
            text_at(paths, name).split(".")[1:]
            for name in ("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
        )

    def view(self, validate: Check) -> View:
        return View(
            "scale",
            self._absorb,
            validate,
            body=_SCALE_KIND,
            show=self._show,
            check_readable=self._check_is_set,
        )

    def check_spec(self, root: Field) -> None:
        _check_count(_at(root, self._wanted))

    def check_status(self, root: Field) -> None:
        _check_count(_at(root, self._actual))
        selector = _at(root, self._selector) if self._selector else None
        if selector is not None and not isinstance(selector.value, str | None):
            selector.invalid("must be a string")

    def _check_is_set(self, obj: Object) -> None:
        if dig(obj, *self._wanted) is None:
            path = ".".join(self._wanted)
            raise errors.internal_error(f'the spec replicas field ".{path}" does not exist')

    def _show(self, obj: Object) -> Object:
        wanted, actual = (dig(obj, *path, default=0) for path in (self._wanted, self._actual))
        selector = dig(obj, *self._selector, default="") if self._selector else ""
        if (type(wanted), type(actual), type(selector)) != (int, int, str):
            raise errors.internal_error("a field of the scale subresource has the wrong type")
        return SCALE.type_meta | {
            "metadata": {name: value for name, value in obj["metadata"].items() if name in _SHOWN},
            "spec": filled({}, replicas=wanted or None),
            "status": filled({"replicas": actual}, selector=selector or None),
        }

    def _absorb(self, scale: Object, obj: Object) -> Object:
        return _with_value(obj, self._wanted, scale["spec"].get("replicas", 0))


def _at(root: Field, path: list[str]) -> Field:
    field = Field(dig(root.value, *path), found=root.found, step="." + ".".join(path))
    if any(not isinstance(dig(root.value, *path[:end]), dict | None) for end in range(len(path))):
        field.invalid("lies under a field that is not an object")
    elif dig(root.value, *path[:-1], default={}).get(path[-1], 0) is None:
        field.invalid("must not be null")
    return field


def _check_count(count: Field) -> None:
    if count.value is None:
        return
    if type(count.value) is not int:
        count.invalid("must be an integer")
    elif count.value < 0:
        count.invalid("should be a non-negative integer")
    elif count.value > _MOST_REPLICAS:
        count.invalid(f"should be less than or equal to {_MOST_REPLICAS}")


def _with_value(parent: Any, path: list[str], value: int) -> Object:
    name, *rest = path
    if not isinstance(parent, dict):
        raise errors.BadRequest(f'the replicas cannot be set: what holds "{name}" is no object')
    return parent | {name: _with_value(parent.get(name, {}), rest, value) if rest else value}
