"""A custom resource for the controllers that must cope with any."""

from tests.support.objects import named


def widgets(**version):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema} | version],
    }
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return kind | named("widgets.example.com") | {"spec": spec}


def widget(name, **spec):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "spec": spec} | named(name)
