"""Which of several classes is the default.

While an administrator changes the default StorageClass, two may be marked at once. A claim made
then must still get a class, so the newest wins.

Upstream: `GetDefaultClass`, in pkg/volume/util.
"""

from collections.abc import Iterable

from kubeling.machinery.objects import Object, annotations_of, name_of
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.local_storage import LOCAL_PROVISIONER

DEFAULT_STORAGE_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def default_class(classes: Iterable[Object], marks: tuple[str, ...]) -> str | None:
    """The name of the newest that has one of these annotations.

    The built-in class loses a tie, since a user's own may be made in the cluster's first second.
    """
    newest_first = sorted(
        (
            -parse_timestamp(class_["metadata"]["creationTimestamp"]),
            class_.get("provisioner") == LOCAL_PROVISIONER,
            name_of(class_),
        )
        for class_ in classes
        if any(annotations_of(class_).get(mark) == "true" for mark in marks)
    )
    return newest_first[0][-1] if newest_first else None
