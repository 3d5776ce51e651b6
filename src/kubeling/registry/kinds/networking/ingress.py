"""Ingress."""

from kubeling.model import names
from kubeling.model.objects import Object
from kubeling.model.resources import INGRESSES
from kubeling.registry.checks import Field
from kubeling.registry.kind import Kind, status_view


def reference_text(reference: Object) -> str:
    group = f".{reference['apiGroup']}" if "apiGroup" in reference else ""
    return f"{reference['kind']}{group}/{reference['name']}"


def check_typed_reference(reference: Field) -> None:
    if reference["apiGroup"].value is not None:
        reference["apiGroup"].must_match(names.dns_subdomain)
    for name in ("kind", "name"):
        reference[name].required().matches(names.path_segment)


def _validate(ingress: Field) -> None:
    spec = ingress["spec"]
    if not spec["rules"] and not spec["defaultBackend"]:
        spec.invalid("either `defaultBackend` or `rules` must be specified")
    spec["ingressClassName"].matches(names.dns_subdomain)


INGRESS = Kind(
    INGRESSES,
    short_names=("ing",),
    validate=_validate,
    generation=("spec",),
    subresources=[status_view()],
)
