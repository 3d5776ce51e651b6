"""What admission and the controllers must agree on about volumes and their claims."""

from kubeling.machinery import resources
from kubeling.machinery.objects import Object, annotations_of, dig
from kubeling.machinery.quantity import Quantity, parse_quantity

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
CONTROLLER_ATTACHES = "volumes.kubernetes.io/controller-managed-attach-detach"
PROTECTION_FINALIZERS = {
    resources.PERSISTENT_VOLUME_CLAIMS: "kubernetes.io/pvc-protection",
    resources.PERSISTENT_VOLUMES: "kubernetes.io/pv-protection",
    resources.VOLUME_ATTRIBUTES_CLASSES: "kubernetes.io/vac-protection",
}


def storage_class_of(obj: Object) -> str:
    """The class of a volume or a claim. The beta annotation overrides the field."""
    return annotations_of(obj).get(CLASS_ANNOTATION, obj["spec"].get("storageClassName", ""))


def requested_storage(claim: Object) -> Quantity:
    return parse_quantity(dig(claim, "spec", "resources", "requests", "storage", default="0"))


def attributes_classes_of(obj: Object) -> list[str]:
    """The VolumeAttributesClasses that a volume or a claim has, asks for, or is moving to."""
    names = (
        dig(obj, "spec", "volumeAttributesClassName"),
        dig(obj, "status", "currentVolumeAttributesClassName"),
        dig(obj, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
    )
    return [name for name in dict.fromkeys(names) if name]
