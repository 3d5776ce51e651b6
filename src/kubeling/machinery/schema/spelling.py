"""Keeps a respelled quantity from counting as a change.

`1Gi` and `1073741824` are one amount, though each is stored as it was written. To write the one in
place of the other raises no generation, and changes no immutable field. So the stored object is
first given the update's spelling, after which plain equality will do.

Upstream: `Semantic.DeepEqual`, in staging/src/k8s.io/apimachinery/pkg/api/equality.
"""

from typing import Any

from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.schema.catalog import SchemaType

_WITHOUT_QUANTITIES = "meta.v1.ObjectMeta"  # and all that most updates change


def spelled_like(type_: SchemaType, old: Any, new: Any) -> Any:
    """The old value, with the new one's text for each quantity that is equal. Both are decoded."""
    if old is new or type(old) is not type(new) or type_.name == _WITHOUT_QUANTITIES:
        return old
    if type_.form == "quantity":
        return new if parse_quantity(old) == parse_quantity(new) else old
    if type_.form in ("struct", "map"):
        respelled = {
            name: part
            for name, before in old.items()
            if (after := new.get(name)) is not before
            and (part := spelled_like(type_.child(name), before, after)) is not before
        }
        return old | respelled if respelled else old
    if type_.form == "list" and len(old) == len(new):
        items = [spelled_like(type_.child(""), *pair) for pair in zip(old, new, strict=True)]
        return old if items == old else items
    return old
