"""Custom resources for tests. Each is a Widget, in a group of the test's own."""

from tests.support.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def struct(**properties):
    return {"type": "object", "properties": properties}


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def keyed(items, key):
    topology = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return array(items | {"required": [key]}, maxItems=10, **topology)


def ruled(schema, rule, **options):
    return schema | {"x-kubernetes-validations": [{"rule": rule, **options}]}


def version(name="v1", schema=ANYTHING, **fields):
    declared = {"name": name, "served": True, "storage": name == "v1"}
    return declared | {"schema": {"openAPIV3Schema": schema}} | fields


def definition(group, *versions, plural="widgets", **spec):
    names = {"plural": plural, "kind": "Widget"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Cluster", "names": names}
        | {"versions": list(versions) or [version()]}
        | spec,
    }


class Widgets:
    def __init__(self, api, group):
        self.api, self.group = api, group
        self.path = self.at("v1")
        self.definition_path = f"{DEFINITIONS}/widgets.{group}"

    def at(self, version):
        return f"/apis/{self.group}/{version}/widgets"

    def define(self, *versions, **spec):
        self.api.post(DEFINITIONS, definition(self.group, *versions, **spec)).ok()
        eventually(lambda: self.conditions().get("Established") == "InitialNamesAccepted")
        eventually(lambda: self.api.get(self.path).code == 200)

    def with_spec(self, schema, **fields):
        self.define(version(schema=struct(spec=schema, status=ANYTHING), **fields))

    def redefine(self, *versions):
        return self.api.patch(self.definition_path, {"spec": {"versions": versions}})

    def conditions(self, plural="widgets"):
        status = self.api.get(f"{DEFINITIONS}/{plural}.{self.group}").ok()["status"]
        return {each["type"]: each["reason"] for each in status["conditions"] or ()}

    def body(self, name="one", version="v1", **fields):
        metadata = {"name": name} | fields.pop("metadata", {})
        identity = {"apiVersion": f"{self.group}/{version}", "kind": "Widget"}
        return identity | {"metadata": metadata} | fields

    def create(self, name="one", version="v1", **fields):
        return self.api.post(self.at(version), self.body(name, version, **fields))

    def attempt(self, spec, **query):
        return self.api.post(self.path, self.body("trial", spec=spec), dryRun="All", **query)

    def get(self, name="one", version="v1"):
        return self.api.get(f"{self.at(version)}/{name}")

    def patch(self, body, subresource=""):
        return self.api.patch(f"{self.path}/one{subresource}", body)
