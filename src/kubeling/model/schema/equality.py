"""Whether two values in wire form mean the same, though `1Gi` is spelled `1073741824` in one.

Upstream: `Semantic.DeepEqual`, in k8s.io/apimachinery/pkg/api/equality.
"""

from typing import Any

from kubeling.model.quantity import parse_quantity
from kubeling.model.schema.catalog import Type


def mean_the_same(type_: Type, one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(
            mean_the_same(type_.child(key), value, other[key]) for key, value in one.items()
        )
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(
            mean_the_same(type_.child(""), *pair) for pair in zip(one, other, strict=True)
        )
    return type_.form == "quantity" and parse_quantity(one) == parse_quantity(other)
