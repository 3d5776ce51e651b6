"""The labels and annotations that the controllers put on what they write."""

from typing import NamedTuple

from kubeling.machinery.objects import Object, annotations_of, labels_of, updated, with_metadata

TRIGGER_TIME = "endpoints.kubernetes.io/last-change-trigger-time"


class Stamp(NamedTuple):
    labels: dict[str, str]
    trigger_time: str | None = None
    """When the change behind a write happened. It is never itself a reason to write."""
    annotations: dict[str, str] | None = None
    """With None, the object keeps the annotations that it has."""

    def is_on(self, obj: Object) -> bool:
        return labels_of(obj) == self.labels and self.annotations in (None, annotations_of(obj))

    def put_on(self, obj: Object) -> Object:
        annotations = annotations_of(obj) if self.annotations is None else self.annotations
        annotations = updated(annotations, {TRIGGER_TIME: self.trigger_time})
        return with_metadata(obj, labels=self.labels, annotations=annotations or None)
