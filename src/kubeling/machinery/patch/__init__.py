"""The patch formats. Each returns a new value that shares all that the patch left alone."""

from enum import StrEnum


class PatchType(StrEnum):
    JSON = "application/json-patch+json"
    MERGE = "application/merge-patch+json"
    APPLY = "application/apply-patch+yaml"
    STRATEGIC = "application/strategic-merge-patch+json"


class MalformedPatch(ValueError):
    """The patch is wrong in itself."""


class PatchFailed(ValueError):
    """The patch is well formed, but does not fit this object."""


class UnmergeablePatch(ValueError):
    """A strategic merge cannot go on. Kubernetes answers 500, in words that users know."""
