import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.objects import named
from tests.support.waiting import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def gadgets(api, namespace, unique):
    group, anything = f"{unique}.example.com", {"x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    version["schema"] = {"openAPIV3Schema": {"type": "object"} | anything}
    spec = {"group": group, "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": "Gadget", "plural": "gadgets"}
    api.post(CRDS, named(f"gadgets.{group}") | {"spec": spec}).ok()
    path = f"/apis/{group}/v1/namespaces/{namespace}/gadgets"
    eventually(lambda: api.get(path).code == 200)
    operator = Path(__file__).with_name("gadget_operator.py")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", namespace, operator]
    environment = os.environ | {"KUBECONFIG": str(api.kubeconfig), "GADGET_GROUP": group}
    with subprocess.Popen(command, env=environment) as process:
        yield path
        process.kill()
    api.delete(f"{CRDS}/gadgets.{group}")


def test_an_operator_sees_an_object_through_its_life(api, core, gadgets, unique):
    type_meta = {"apiVersion": f"{unique}.example.com/v1", "kind": "Gadget"}
    api.post(gadgets, type_meta | named("g") | {"spec": {"size": "1"}}).ok()
    eventually(lambda: api.get(f"{gadgets}/g").ok().get("status") == {"create": {"child": "g"}})
    api.patch(f"{gadgets}/g", {"spec": {"size": "2"}}).ok()
    eventually(lambda: api.get(f"{core}/configmaps/g").ok()["data"] == {"size": "2"})
    api.delete(f"{gadgets}/g").ok()
    eventually(lambda: api.get(f"{gadgets}/g").code == 404)
    assert api.get(f"{core}/configmaps/g-was-here").code == 200
    eventually(lambda: api.get(f"{core}/configmaps/g").code == 404, seconds=120)
