"""Starts a run from objects that these controllers did not make, as after a restore.

A backup has twins, orphans, stale status, and older spellings and versions. Its objects arrive in
any order, most of them within one second, while the controllers are already at work.
"""

import contextlib
from typing import NamedTuple

from kubeling.machinery import resources as r
from kubeling.machinery.errors import AlreadyExists, NotFound
from kubeling.machinery.objects import deep_copy, key_of, name_of
from tests.simulation import manifests
from tests.simulation.manifests import NAMES
from tests.simulation.reading import FOREIGN, KEEP
from tests.simulation.world import NODE_NAMES
from tests.support.objects import named, owned_by
from tests.support.workloads import image_of

PAUSES = (None, None, None, 0, 0, 0, 1)
"""None does not even wait for the controllers."""
_DEFAULTS = {"terminationMessagePolicy": "File", "imagePullPolicy": "IfNotPresent"}
_REVISION_HASH = "controller-revision-hash"


class Item(NamedTuple):
    resource: r.Resource
    body: dict
    status: dict | None = None
    owner: tuple | None = None
    """A resource and a name. If that has yet to arrive, this comes as an orphan."""


class Restore:
    def __init__(self, world):
        self._world, self._client, self._random = world, world.client, world.random

    async def run(self, resource, manifest):
        """Returns the workload, which is restored with its children and what stands around it."""
        random = self._random
        workload = Item(resource, manifest, self._stale_status(resource))
        items = [*self._children(resource, manifest), *self._bystanders(manifest)]
        if resource in (r.REPLICA_SETS, r.REPLICATION_CONTROLLERS):
            await self._add_finished_pod(resource, manifest)
        random.shuffle(items)
        comes_last = random.random() < 0.4
        items.insert(len(items) if comes_last else random.randint(0, len(items)), workload)
        for item in items:
            await self._create(item)
            if (pause := random.choice(PAUSES)) is not None:
                await self._world.clock.advance(pause)
        if comes_last and not any(vars(self._world.faults).values()):
            await self._check_that_pods_stay(resource, items)
        return self._world.objects(resource)[name_of(manifest)]

    async def _create(self, item):
        resource, body = item.resource, item.resource.type_meta | deep_copy(item.body)
        body["metadata"]["namespace"] = "default"
        if item.owner:
            body["metadata"].setdefault("annotations", {})[FOREIGN] = ""
            owner = self._world.objects(item.owner[0]).get(item.owner[1])
            if owner and self._random.random() < 0.5:
                body["metadata"]["ownerReferences"] = [owned_by(owner, controller=True)]
        self._world.note(f"restores {resource.kind} {name_of(body)}")
        with contextlib.suppress(AlreadyExists, NotFound):
            made = await self._client.create(resource, body)
            if item.status:
                patch = {"status": item.status}
                await self._client.patch(resource, key_of(made), patch, subresource="status")

    async def _add_finished_pod(self, resource, workload):
        """It is labelled last, so that no cache ever shows a live pod that could be adopted."""
        name, template = f"{name_of(workload)}-done", workload["spec"]["template"]
        body = named(name, annotations={KEEP: ""})
        body["spec"] = template["spec"] | {"schedulerName": "nobody"}
        await self._create(Item(r.PODS, body, {"phase": "Succeeded"}))
        await self._client.patch(r.PODS, ("default", name), {"metadata": template["metadata"]})

    async def _check_that_pods_stay(self, resource, items):
        """A workload that finds all its pods and their history has no reason to replace one."""
        await self._world.clock.advance(20)
        if resource in (r.STATEFUL_SETS, r.DAEMON_SETS):
            for name in (name_of(item.body) for item in items if item.resource == r.PODS):
                pod = self._world.objects(r.PODS).get(name)
                stays = pod and FOREIGN in pod["metadata"].get("annotations", ())
                self._world.require(stays, f"the restored pod {name} is replaced")

    def _children(self, resource, workload):
        if resource == r.DEPLOYMENTS:
            return self._replica_sets(workload)
        if resource == r.STATEFUL_SETS:
            return self._of_stateful_set(workload)
        if resource == r.DAEMON_SETS:
            return self._of_daemon_set(workload)
        if resource in (r.REPLICA_SETS, r.REPLICATION_CONTROLLERS):
            return self._pods_of(resource, workload)
        return []

    def _replica_sets(self, deployment):
        """Their hashes sort before and after any of ours, and their revisions may be equal."""
        random, items = self._random, []
        for digest in random.sample(("0", "1", "zzy", "zzz"), random.randint(1, 3)):
            template = _with_image(deployment, random.choice(("app:1", "app:1", "app:2")))
            labels = template["metadata"]["labels"]
            labels["pod-template-hash"] = digest
            notes = {"revision": random.randint(0, 3), "desired-replicas": random.randint(1, 6)}
            notes = {f"deployment.kubernetes.io/{key}": str(n) for key, n in notes.items()}
            spec = {"selector": {"matchLabels": labels}, "template": template}
            body = named(f"{name_of(deployment)}-{digest}", labels=labels, annotations=notes)
            body["spec"] = spec | {"replicas": random.randint(0, 3)}
            status, owner = self._stale_status(r.REPLICA_SETS), (r.DEPLOYMENTS, name_of(deployment))
            items.append(Item(r.REPLICA_SETS, body, status, owner))
            items += self._pods_of(r.REPLICA_SETS, body)
        return items

    def _pods_of(self, resource, owner):
        """One too few or too many, unless none is wanted."""
        wanted = owner["spec"]["replicas"]
        count = wanted and wanted + self._random.randint(-1, 1)
        return [_pod(resource, owner, f"{name_of(owner)}-old{n}") for n in range(count)]

    def _of_stateful_set(self, workload):
        revisions, current = self._revisions(r.STATEFUL_SETS, workload)
        pods = []
        for ordinal in range(workload["spec"]["replicas"]):
            name = f"{name_of(workload)}-{ordinal}"
            labels = {_REVISION_HASH: f"{name_of(workload)}-{self._random.choice(current)}"}
            volumes = [
                {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
                for volume in map(name_of, workload["spec"]["volumeClaimTemplates"])
            ]
            pods.append(_pod(r.STATEFUL_SETS, workload, name, labels, volumes=volumes))
        return revisions + pods

    def _of_daemon_set(self, workload):
        revisions, current = self._revisions(r.DAEMON_SETS, workload)
        pods = []
        for node in self._random.sample(NODE_NAMES, self._random.randint(1, len(NODE_NAMES))):
            labels = {_REVISION_HASH: self._random.choice(current)}
            name = f"{name_of(workload)}-on-{node}"
            pods.append(_pod(r.DAEMON_SETS, workload, name, labels, nodeName=node))
        return revisions + pods

    def _revisions(self, resource, workload):
        """With the hashes of those that hold its template. None is spelled as we would."""
        random, items = self._random, []
        images = {"old": "app:1"} | dict(random.sample([("twin", "app:1"), ("past", "app:2")], 1))
        for digest, image in images.items():
            template = _with_image(workload, image) | {"$patch": "replace"}
            template["metadata"]["creationTimestamp"] = None
            template["spec"]["containers"][0] |= random.choice(({}, _DEFAULTS))
            labels = template["metadata"]["labels"] | {_REVISION_HASH: digest}
            body = named(f"{name_of(workload)}-{digest}", labels=labels)
            body |= {"data": {"spec": {"template": template}}, "revision": random.randint(1, 3)}
            items.append(Item(r.CONTROLLER_REVISIONS, body, None, (resource, name_of(workload))))
        return items, [digest for digest, image in images.items() if image == image_of(workload)]

    def _bystanders(self, workload):
        """What looks like a leftover, but must stay. And a Service, with the endpoints it had."""
        name = name_of(workload)
        gone = {"apiVersion": "apps/v1beta2", "kind": "Deployment", "name": name, "uid": "1"}
        address, ports = "192.0.2.1", [{"port": 80}]
        managed = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
        endpoints = named(name, labels=managed, annotations={KEEP: ""})
        endpoints["subsets"] = [{"addresses": [{"ip": address}], "ports": ports}]
        labels = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}
        slice_ = named(f"{name}-old", labels=labels | {"kubernetes.io/service-name": name})
        slice_ |= {"addressType": "IPv4", "endpoints": [{"addresses": [address]}], "ports": ports}
        return [
            Item(r.CONFIG_MAPS, named(name, annotations={KEEP: ""}, ownerReferences=[gone])),
            Item(r.SERVICES, manifests.service(name)),
            Item(r.ENDPOINTS, endpoints),
            Item(r.ENDPOINT_SLICES, slice_, None, (r.SERVICES, name)),
        ]

    def _stale_status(self, resource):
        """It speaks of pods, Jobs and revisions that are not there, and of a later generation."""
        count, name = self._random.randint(1, 5), NAMES[resource]
        if resource == r.JOBS or self._random.random() < 0.3:
            return None
        if resource == r.CRON_JOBS:
            lost = {"kind": "Job", "namespace": "default", "name": f"{name}-1", "uid": "1"}
            return {"active": [lost], "lastScheduleTime": "2030-03-17T17:00:00Z"}
        status = {"observedGeneration": self._random.choice((1, 9))}
        if resource == r.DAEMON_SETS:
            return status | {"numberReady": count, "numberAvailable": count, "collisionCount": 1}
        status |= dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), count)
        if resource == r.STATEFUL_SETS:
            revision = f"{name}-{self._random.choice(('old', 'past', 'lost'))}"
            status |= {"currentRevision": revision, "updateRevision": revision}
        return status


def _with_image(workload, image):
    template = deep_copy(workload["spec"]["template"])
    template["spec"]["containers"][0]["image"] = image
    return template


def _pod(resource, owner, name, labels=None, **spec):
    template = owner["spec"]["template"]
    body = named(name, labels=template["metadata"]["labels"] | (labels or {}))
    return Item(r.PODS, body | {"spec": template["spec"] | spec}, None, (resource, name_of(owner)))
