"""The formats in which a client can say how to change an object.

An update replaces the whole object, and conflicts with any write made since it was read. A patch
names only the change, and the server applies it to whatever is stored by then. The Content-Type of
the request chooses the format. Each returns a new value, which shares all that the patch left
alone.

Read `merge` (the simplest, which can only replace a list), `strategic` (which merges lists by key)
and `operations` (JSON Patch, a list of edits). Server-side apply is in `managed_fields`.

Upstream: `jsonPatcher` and `smpPatcher`, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers/patch.go.
Differs: a strategic patch that edits one item of a list a great many times is refused.
"""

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
