"""DeviceClass: CEL selectors that say which devices are of a class, and configuration for them.

Upstream: pkg/registry/resource/deviceclass/strategy.go; pkg/apis/resource/validation/validation.go.
"""

from kubeling.machinery.resources import DEVICE_CLASSES
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.resource import devices
from kubeling.registry.rest.kind import Deletion, Kind
from kubeling.registry.validation.checks import Field


def _validate(device_class: Field) -> None:
    devices.check_selectors(device_class["spec"]["selectors"])
    for configuration in device_class["spec"]["config"].max_items(devices.MOST):
        devices.check_configuration(configuration)


DEVICE_CLASS = Kind(
    DEVICE_CLASSES,
    prepare=drop_disabled_fields,
    validate=_validate,
    generation=("spec",),
    deletion=Deletion(returns_object=True),
)
