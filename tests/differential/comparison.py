"""Sends both servers the same spoilt objects, as dry runs, and collects where they disagree.

The objects of a sample file are taken in order. Each is first tried as a create, then really
created, then tried as an update, and as an update of its status if the sample has one. So an object
may rely on those before it. All are deleted at the end of the file.
"""

import contextlib
import os
import secrets
from pathlib import Path
from typing import NamedTuple

import yaml

from kubeling import Cluster
from kubeling.machinery.resources import group_version_path
from tests.differential.answers import differences, essence
from tests.differential.mutations import mutations_of
from tests.support.api import Api
from tests.support.objects import named
from tests.support.reference import Reference
from tests.support.waiting import eventually

SAMPLES = sorted(Path(__file__).with_name("samples").rglob("*.yaml"))
# The server writes the status of these itself, and until it has, an update would conflict.
_SETTLED = {
    "APIService": "ServiceNotFound",
    "CustomResourceDefinition": "InitialNamesAccepted",
    "FlowSchema": "Dangling",
}


class Outcome(NamedTuple):
    case: str
    differences: list[str]


@contextlib.contextmanager
def both_servers(folder):
    """With no controllers. KUBELING_BARE_REFERENCE may name the folder of one that is running."""
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Cluster(nodes=0, disable=["controllers", "scheduler"]))
        running = os.environ.get("KUBELING_BARE_REFERENCE")
        folder = running or stack.enter_context(Reference(folder, controllers=False)).folder
        yield Api(ours.kubeconfig), Api(Path(folder, "kubeconfig"))


class Comparison:
    """`choose` picks, from the list of an object's mutations, those to try."""

    def __init__(self, servers, choose=list, wording=False):
        self._servers, self._choose, self._wording = servers, choose, wording

    def of_file(self, path):
        namespace = f"diff-{secrets.token_hex(4)}"
        for api in self._servers:
            api.post("/api/v1/namespaces", named(namespace)).ok()
            api.post(f"/api/v1/namespaces/{namespace}/serviceaccounts", named("default")).ok()
        with contextlib.ExitStack() as cleanup:
            for sample in filter(None, yaml.safe_load_all(path.read_text())):
                yield from self._of_object(sample, namespace, cleanup)

    def _of_object(self, sample, namespace, cleanup):
        resource = [
            eventually(lambda api=api: _discover(api, sample), 10) for api in self._servers
        ][1]
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        collection = f"{group_version_path(sample['apiVersion'])}{scope}/{resource['name']}"
        path = f"{collection}/{sample.get('metadata', {}).get('name')}"
        yield from self._try("create", "POST", collection, [sample, sample], lambda _: True)
        if "update" not in resource["verbs"]:
            return
        for api in self._servers:
            remove(api, path)
            cleanup.callback(remove, api, path)
            api.post(collection, sample).ok()
        if sign := _SETTLED.get(sample["kind"]):
            for api in self._servers:
                eventually(lambda api=api: sign in api.get(path).text)
        stored = [api.get(path).ok() for api in self._servers]
        yield from self._try("update", "PUT", path, stored, lambda m: m.path[:1] != ("status",))
        if "status" in sample:
            stored = [obj | {"status": sample["status"]} for obj in stored]
            yield from self._try(
                "status", "PUT", f"{path}/status", stored, lambda m: m.path[:1] == ("status",)
            )

    def _try(self, verb, method, path, objects, relevant):
        subject = f"{objects[1]['kind']}/{objects[1].get('metadata', {}).get('name')}"
        for mutation in self._choose(list(filter(relevant, mutations_of(objects[1])))):
            bodies = [mutation.applied_to(obj) for obj in objects]
            found = ["our stored object lacks this field"]
            if None not in bodies:
                answers = (
                    essence(
                        api.request(method, path, body, dryRun="All", fieldManager="second"),
                        body,
                        self._wording,
                    )
                    for api, body in zip(self._servers, bodies, strict=True)
                )
                found = list(differences(*answers))
            yield Outcome(f"{verb} {subject} {mutation}", found)


def _discover(api, sample):
    resources = api.get(group_version_path(sample["apiVersion"])).ok()["resources"]
    return next(
        (r for r in resources if r["kind"] == sample["kind"] and "/" not in r["name"]), None
    )


def remove(api, path):
    """No controller is there to take finalizers off."""
    if api.delete(path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}).code != 404:
        api.patch(path, {"metadata": {"finalizers": None}})
