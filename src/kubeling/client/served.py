"""What a server says of one of its resources.

Upstream: `APIResource`, in staging/src/k8s.io/apimachinery/pkg/apis/meta/v1.
"""

from collections.abc import Collection
from typing import NamedTuple

from kubeling.machinery.resources import Resource


class Served(NamedTuple):
    resource: Resource
    verbs: Collection[str]
    subresources: Collection[str]
    aliases: Collection[str] = ()
    """Its singular and its short names, such as `deploy`."""
