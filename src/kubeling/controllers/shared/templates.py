"""Tells pod templates apart: whether two ask for the same pod, and the short hash that names one.

The hash is the `7d4b9c` part of a name such as `web-7d4b9c`. It is used only to make names. Whether
a template has changed is decided by comparing the templates themselves.

Upstream: `EqualIgnoreHash`, in pkg/controller/deployment/util/deployment_util.go, and
`HashControllerRevision`, in pkg/controller/history.
Differs: Deployments and DaemonSets get other hashes than in Kubernetes, which hashes a dump of Go
values for them.
"""

from kubeling.machinery.names import SAFE_ALPHABET
from kubeling.machinery.objects import Object
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.spelling import spelled_like

TEMPLATE_TYPE = "core.v1.PodTemplateSpec"

_FNV_BASIS, _FNV_PRIME = 0x811C9DC5, 0x01000193
_ESCAPED_BY_GO = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def same_template(one: Object | None, other: Object | None) -> bool:
    """Whether they ask for the same pod, even if one says `1Gi` and the other `1073741824`."""
    return one == other or spelled_like(type_named(TEMPLATE_TYPE), one, other) == other


def template_hash(json: bytes, collisions: int) -> str:
    """FNV-1 of the JSON as Go writes it, so a StatefulSet's revisions get Kubernetes' names."""
    digest = _FNV_BASIS
    for byte in f"{json.decode().translate(_ESCAPED_BY_GO)}{collisions}".encode():
        digest = (digest * _FNV_PRIME & 0xFFFFFFFF) ^ byte
    return "".join(SAFE_ALPHABET[ord(digit) % len(SAFE_ALPHABET)] for digit in str(digest))
