"""What happens to a pod template as the object that carries it is written."""

from kubeling.machinery.objects import Object, dig, same
from kubeling.registry.kinds.pod.gates import ungated_spec
from kubeling.registry.kinds.pod.warnings import template_warnings
from kubeling.registry.rest.kind import Request


def prepare_template(obj: Object, old: Object | None, request: Request, path: str) -> Object:
    """Drops the gated fields of the template at the path, and warns if its surroundings change."""
    steps = path.split(".")
    if (template := dig(obj, *steps)) is None:
        return obj
    if (spec := ungated_spec(template["spec"])) is not template["spec"]:
        obj = _replaced(obj, [*steps, "spec"], spec)
    if old is None or not same(obj[steps[0]], old[steps[0]]):
        request.warnings += template_warnings(dig(obj, *steps), path)
    return obj


def _replaced(obj: Object, steps: list[str], value: Object) -> Object:
    return obj | {steps[0]: _replaced(obj[steps[0]], steps[1:], value)} if steps else value
