"""Whether two pod templates ask for the same pod, so that a change between them is no rollout.

Upstream: `EqualIgnoreHash`, in pkg/controller/deployment/util/deployment_util.go.
"""

from kubeling.machinery.objects import Object
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.spelling import spelled_like

TEMPLATE_TYPE = "core.v1.PodTemplateSpec"


def same_template(one: Object | None, other: Object | None) -> bool:
    """They may spell a quantity differently, as `1Gi` and `1073741824`."""
    return one == other or spelled_like(type_named(TEMPLATE_TYPE), one, other) == other
