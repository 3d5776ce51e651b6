"""A claim or an Ingress that names no class gets the one that is marked as the default."""

from typing import ClassVar

from kubeling.machinery.objects import annotations_of
from kubeling.machinery.resources import INGRESS_CLASSES, STORAGE_CLASSES, Resource
from kubeling.registry.admission.attributes import object_of, set_spec, spec_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.rules.default_classes import DEFAULT_STORAGE_MARKS, default_class
from kubeling.rules.volumes import CLASS_ANNOTATION


class _DefaultClass(AdmissionPlugin):
    field: ClassVar[str]
    annotation: ClassVar[str]
    """The older way to name a class."""
    classes: ClassVar[Resource]
    marks: ClassVar[tuple[str, ...]]

    def handles(self, attempt: AdmissionAttributes) -> bool:
        return attempt.operation == "CREATE" and not attempt.request.subresource

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        if self.field in spec_of(attempt) or self.annotation in annotations_of(object_of(attempt)):
            return
        if name := default_class(self.registry.table(self.classes).named().values(), self.marks):
            set_spec(attempt, spec_of(attempt) | {self.field: name})


class DefaultStorageClass(_DefaultClass):
    field, annotation = "storageClassName", CLASS_ANNOTATION
    classes = STORAGE_CLASSES
    marks = DEFAULT_STORAGE_MARKS


class DefaultIngressClass(_DefaultClass):
    field, annotation = "ingressClassName", "kubernetes.io/ingress.class"
    classes = INGRESS_CLASSES
    marks = ("ingressclass.kubernetes.io/is-default-class",)
