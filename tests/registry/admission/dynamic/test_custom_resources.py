import pytest

from tests.support.admission import GROUP, MARK, marked, patching, rule
from tests.support.objects import named
from tests.support.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def group(api, unique):
    """Serves Limits in v1 and v2."""
    group = f"{unique}.example.com"
    properties = {"most": {"type": "integer"}, "unit": {"type": "string", "default": "keys"}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    versions = [
        {"name": v, "served": True, "storage": v == "v1", "schema": schema} for v in ("v1", "v2")
    ]
    names = {"plural": "limits", "kind": "Limit"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    api.post(DEFINITIONS, named(f"limits.{group}") | {"spec": spec}).ok()
    eventually(lambda: api.get(f"/apis/{group}/v2/limits").code == 200)
    yield group
    api.delete(f"{DEFINITIONS}/limits.{group}")


def create_limit(api, group, namespace, **fields):
    limit = {"apiVersion": f"{group}/v2", "kind": "Limit"} | named("limit", labels=MARK) | fields
    return api.post(f"/apis/{group}/v2/namespaces/{namespace}/limits", limit).ok()


def test_a_patched_resource_is_pruned_and_defaulted(api, group, namespace, configure, webhook):
    patch = patching(
        {"op": "add", "path": "/most", "value": 3},
        {"op": "add", "path": "/unknown", "value": 3},
        {"op": "remove", "path": "/unit"},
    )
    rules = [rule("limits", group=group, operations=["CREATE"])]
    configure.webhooks("mutating", {"clientConfig": webhook.serve(lambda _: patch), "rules": rules})
    limit = create_limit(api, group, namespace, unit="bytes")
    del limit["metadata"]
    assert limit == {"apiVersion": f"{group}/v2", "kind": "Limit", "most": 3, "unit": "keys"}
    assert webhook.reviews[0]["request"]["object"]["apiVersion"] == f"{group}/v1"


def test_a_null_from_a_webhook_is_refused(api, group, namespace, configure, webhook):
    patch = patching(*({"op": "add", "path": path, "value": None} for path in ("/most", "/unit")))
    rules = [rule("limits", group=group, operations=["CREATE"])]
    configure.webhooks("mutating", {"clientConfig": webhook.serve(lambda _: patch), "rules": rules})
    limit = {"apiVersion": f"{group}/v1", "kind": "Limit"} | named("limit", labels=MARK)
    refusal = api.post(f"/apis/{group}/v1/namespaces/{namespace}/limits", limit)
    assert (refusal.code, refusal.fields) == (422, {"most"})


def test_a_custom_resource_serves_as_parameters(api, core, group, namespace, configure):
    create_limit(api, group, namespace, most=1)
    configure.policy(
        {"expression": "size(object.data) <= params.most", "message": "too many"},
        paramKind={"apiVersion": f"{group}/v2", "kind": "Limit"},
        binding={"paramRef": {"name": "limit", "parameterNotFoundAction": "Deny"}},
    )
    eventually(lambda: "too many" in api.post(f"{core}/configmaps", marked(a="", b="")).text)
    assert api.post(f"{core}/configmaps", marked(a="")).code == 201


def test_expressions_are_checked_against_its_schema(cluster):
    """Not on Kubernetes, where the outcome depends on when its controller last read discovery."""
    schema = {"type": "object", "properties": {"most": {"type": "integer"}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"plural": "limits", "kind": "Limit"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.apply(definition | named("limits.example.com") | {"spec": spec})
    limits = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["limits"]}
    expressions = ("object.most > size(object.metadata.labels)", "object.least > 0")
    spec = {
        "matchConstraints": {"resourceRules": [limits | {"operations": ["*"]}]},
        "validations": [{"expression": expression} for expression in expressions],
    }
    policy = {"apiVersion": GROUP.removeprefix("/apis/"), "kind": "ValidatingAdmissionPolicy"}
    cluster.apply(policy | named("p") | {"spec": spec})
    cluster.settle()
    status = cluster.get("validatingadmissionpolicies", "p")["status"]
    (warning,) = status["typeChecking"]["expressionWarnings"]
    assert warning["warning"].startswith(
        "example.com/v1, Kind=Limit: ERROR: <input>:1:7: undefined field 'least'"
    )
