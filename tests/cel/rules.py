"""Puts expressions before an API server, as the rules of a custom resource."""

from tests.support.objects import named
from tests.support.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def definition(group, spec):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"plural": "probes", "kind": "Probe"}
    spec = {"group": group, "scope": "Cluster", "names": names, "versions": [version]}
    return named(f"probes.{group}") | {"spec": spec}


def complaints(reply):
    return [cause["message"] for cause in reply.body.get("details", {}).get("causes", ())]


def failures(api, unique, schema, value):
    """What the rules of the schema say against the value."""
    group = f"{unique}.example.com"
    api.post(DEFINITIONS, definition(group, schema)).ok()
    try:
        eventually(lambda: api.get(f"/apis/{group}/v1/probes").code == 200)
        probe = {"apiVersion": f"{group}/v1", "kind": "Probe", "spec": value}
        return complaints(api.post(f"/apis/{group}/v1/probes", probe | named("probe")))
    finally:
        api.delete(f"{DEFINITIONS}/probes.{group}")
