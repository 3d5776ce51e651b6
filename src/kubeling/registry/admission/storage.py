"""The StorageObjectInUseProtection and PersistentVolumeClaimResize plugins.

A claim that is deleted while a pod writes to it would take the data with it. A finalizer holds the
deletion back until the claim is unused. A controller could add that finalizer, but a claim might be
created, used and deleted before it did, so admission adds it.

A claim grows when its `requests.storage` is raised. Whether its volume can grow is written in
another object, the StorageClass, which the claim's own validation cannot see.

Upstream: `storageProtectionPlugin`, in plugin/pkg/admission/storage/storageobjectinuseprotection,
and `persistentVolumeClaimResize`, in plugin/pkg/admission/storage/persistentvolume/resize.
Differs: only in structure: the finalizers are a table in `rules/volumes.py`, and one method serves
all three kinds.
"""

from kubeling.machinery.objects import dig, finalizers_of, with_metadata
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES
from kubeling.registry.admission.attributes import object_of, refusal, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.rules.volumes import PROTECTION_FINALIZERS, requested_storage, storage_class_of


class StorageObjectInUseProtection(AdmissionPlugin):
    """Gives a new claim, volume or VolumeAttributesClass its protection finalizer."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.operation == "CREATE"

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        obj, finalizer = object_of(attributes), PROTECTION_FINALIZERS[attributes.request.resource]
        if finalizer not in finalizers_of(obj):
            attributes.obj = with_metadata(obj, finalizers=[*finalizers_of(obj), finalizer])


class PersistentVolumeClaimResize(AdmissionPlugin):
    """Lets a claim grow only if it is bound and its class has `allowVolumeExpansion`."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return writes(attributes, PERSISTENT_VOLUME_CLAIMS)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        claim, old = object_of(attributes), attributes.old
        if old is None or requested_storage(claim) <= requested_storage(old):
            return
        if dig(old, "status", "phase") != "Bound":
            raise refusal(attributes, "Only bound persistent volume claims can be expanded")
        name = storage_class_of(claim)
        class_ = self.registry.table(STORAGE_CLASSES).get(("", name))
        if name != storage_class_of(old) or not dig(class_, "allowVolumeExpansion"):
            raise refusal(
                attributes,
                "only dynamically provisioned pvc can be resized and the storageclass that "
                "provisions the pvc must support resize",
            )
