"""IngressClass: names the controller that serves the Ingresses of a class. That cannot change.

Upstream: pkg/registry/networking/ingressclass/strategy.go;
pkg/apis/networking/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, annotations_of, filled, name_of
from kubeling.machinery.resources import INGRESS_CLASSES
from kubeling.registry.kinds.networking.ingress import check_typed_reference
from kubeling.registry.rest.columns import AGE, Column, value_at
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field


def _validate(ingress_class: Field) -> None:
    controller = ingress_class["spec"]["controller"]
    controller.required().matches(names.domain_prefixed_path).max_bytes(250).immutable()
    if parameters := ingress_class["spec"]["parameters"]:
        check_typed_reference(parameters)
        scope = parameters["scope"].chosen_from("Cluster", "Namespace")
        namespace = parameters["namespace"]
        if scope.value == "Namespace":
            if namespace.matches_if_given(names.dns_label).value is None:
                namespace.missing("`parameters.scope` is set to 'Namespace'")
        elif scope.value == "Cluster" and namespace.value is not None:
            namespace.forbidden("`parameters.scope` is set to 'Cluster'")


def _name(ingress_class: Object, _: float) -> str:
    mark = annotations_of(ingress_class).get("ingressclass.kubernetes.io/is-default-class")
    return name_of(ingress_class) + (" (default)" if mark == "true" else "")


def _parameters(ingress_class: Object, _: float) -> str:
    if not (parameters := ingress_class["spec"].get("parameters")):
        return "<none>"
    group = f".{parameters['apiGroup']}" if "apiGroup" in parameters else ""
    return f"{parameters['kind']}{group}/{parameters['name']}"


INGRESS_CLASS = Kind(
    INGRESS_CLASSES,
    defaults={
        "networking.v1.IngressClassParametersReference": lambda to: filled(to, scope="Cluster")
    },
    validate=_validate,
    generation=("spec",),
    columns=[
        Column("Name", _name, format="name"),
        Column("Controller", value_at("spec.controller")),
        Column("Parameters", _parameters),
        AGE,
    ],
)
