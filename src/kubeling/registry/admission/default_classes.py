"""The DefaultStorageClass and DefaultIngressClass plugins.

A manifest that is meant for any cluster cannot know what that cluster's classes are called. So an
administrator marks one class with an annotation, and a claim or an Ingress that names no class is
given that one when it is created. If several are marked, the newest wins, which lets an
administrator mark the new default before unmarking the old.

Leaving the field out is not the same as `storageClassName: ""`. The empty name asks for a volume
without a class, and is kept.

Upstream: `claimDefaulterPlugin`, in plugin/pkg/admission/storage/storageclass/setdefault, and
`classDefaulterPlugin`, in plugin/pkg/admission/network/defaultingressclass.
Differs: of two defaults that were created in the same second, Kubeling's built-in storage class
loses.
"""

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
    """The annotations that make a class the default."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.operation == "CREATE" and not attributes.request.subresource

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        spec = spec_of(attributes)
        if self.field in spec or self.annotation in annotations_of(object_of(attributes)):
            return
        if name := default_class(self.registry.table(self.classes).named().values(), self.marks):
            set_spec(attributes, spec | {self.field: name})


class DefaultStorageClass(_DefaultClass):
    """Fills in `storageClassName` of a new PersistentVolumeClaim."""

    field, annotation = "storageClassName", CLASS_ANNOTATION
    classes = STORAGE_CLASSES
    marks = DEFAULT_STORAGE_MARKS


class DefaultIngressClass(_DefaultClass):
    """Fills in `ingressClassName` of a new Ingress."""

    field, annotation = "ingressClassName", "kubernetes.io/ingress.class"
    classes = INGRESS_CLASSES
    marks = ("ingressclass.kubernetes.io/is-default-class",)
