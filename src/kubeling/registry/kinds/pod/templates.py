"""What happens to a pod template as the object that carries it is written.

Upstream: DropDisabledTemplateFields, in pkg/api/pod/util.go.
"""

from kubeling.machinery.objects import Object, dig, same
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.warnings import template_warnings
from kubeling.registry.rest.kind import Request


def prepare_template(obj: Object, old: Object | None, request: Request, path: str) -> Object:
    """Drops the object's gated fields, and warns of the template at the path if the spec is new."""
    obj, steps = drop_disabled_fields(obj, old, request), path.split(".")
    template = dig(obj, *steps)
    if template is not None and (old is None or not same(obj[steps[0]], old[steps[0]])):
        request.warnings += template_warnings(template, path)
    return obj
