"""Every operator and function. Importing a module declares those that it has."""

from kubeling.cel.library import (
    authorizer,
    collections,
    conversions,
    formats,
    interpolation,
    network,
    operators,
    quantities,
    strings,
    times,
)
from kubeling.cel.library.declaring import OVERLOADS

__all__ = [
    "OVERLOADS",
    "authorizer",
    "collections",
    "conversions",
    "formats",
    "interpolation",
    "network",
    "operators",
    "quantities",
    "strings",
    "times",
]
