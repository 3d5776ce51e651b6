"""Storage is protected from deletion while in use, and grows only where its class allows."""

from kubeling.machinery.objects import dig, finalizers_of, with_metadata
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES
from kubeling.registry.admission.attributes import object_of, refusal, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.rules.volumes import PROTECTION_FINALIZERS, requested_storage, storage_class_of


class StorageObjectInUseProtection(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return attempt.operation == "CREATE"

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        obj, finalizer = object_of(attempt), PROTECTION_FINALIZERS[attempt.request.resource]
        if finalizer not in finalizers_of(obj):
            attempt.obj = with_metadata(obj, finalizers=[*finalizers_of(obj), finalizer])


class PersistentVolumeClaimResize(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return writes(attempt, PERSISTENT_VOLUME_CLAIMS)

    async def validate(self, attempt: AdmissionAttributes) -> None:
        claim, old = object_of(attempt), attempt.old
        if old is None or requested_storage(claim) <= requested_storage(old):
            return
        if dig(old, "status", "phase") != "Bound":
            raise refusal(attempt, "Only bound persistent volume claims can be expanded")
        name = storage_class_of(claim)
        class_ = self.registry.table(STORAGE_CLASSES).get(("", name))
        if name != storage_class_of(old) or not dig(class_, "allowVolumeExpansion"):
            raise refusal(
                attempt,
                "only dynamically provisioned pvc can be resized and the storageclass that "
                "provisions the pvc must support resize",
            )
