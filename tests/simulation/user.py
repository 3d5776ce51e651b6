"""Somebody who edits workloads, deletes pods and breaks nodes at random, and tidies up at last."""

import contextlib

from kubeling.machinery import resources as r
from kubeling.machinery.errors import NotFound, TooManyRequests
from kubeling.machinery.objects import (
    annotations_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    owners_of,
)
from kubeling.machinery.patch import PatchType
from tests.simulation import manifests
from tests.simulation.manifests import MOST_REPLICAS, NAMES
from tests.simulation.reading import FOREIGN, ROLLING, is_broken, pods_of
from tests.simulation.restoring import Restore
from tests.simulation.world import NODE_NAMES
from tests.support.objects import named, owned_by
from tests.support.workloads import image_of

IMAGES = ("app:1", "app:2", "app:3", "app:4", "app:broken")
BUDGETED = (r.DEPLOYMENTS, r.STATEFUL_SETS, r.REPLICATION_CONTROLLERS)


class User:
    """Each has only some kinds and habits, since a run that has everything goes deep in nothing."""

    def __init__(self, world, kinds=()):
        self._world, self._client, self._random = world, world.client, world.random
        self._kinds = kinds or self._random.sample(
            [*NAMES, *ROLLING, r.JOBS], self._random.randint(1, 3)
        )
        habits = [
            *(self._scale, self._tune, self._delete, self._delete_pod, self._relabel_pod),
            *(self._drain, self._fail_node, self._mark_node, self._crash),
        ]
        self._habits = [self._roll] * 3 + self._random.sample(habits, self._random.randint(1, 5))
        self._failed = []

    async def begin(self, restores):
        for resource in dict.fromkeys(self._kinds):
            await self._create(resource, restores)
            if resource in BUDGETED:
                budget = manifests.budget(NAMES[resource], self._random)
                await self._client.create(r.DISRUPTION_BUDGETS, budget)
        if not restores:
            await self._client.create(r.SERVICES, manifests.service(NAMES[self._kinds[0]]))

    async def act(self):
        resource = self._random.choice(self._kinds)
        obj = self._world.objects(resource).get(NAMES[resource])
        if obj is None:
            await self._create(resource)
        elif not is_terminating(obj):
            with contextlib.suppress(NotFound):
                await self._random.choice(self._habits)(resource, obj)

    async def mend(self):
        """Undoes whatever would keep a correct controller from finishing."""
        for node in self._failed:
            self._world.kubelet.recover_node(node)
        self._failed.clear()
        for name in list(self._world.objects(r.NODES)):
            await self._client.patch(r.NODES, ("", name), {"spec": {"unschedulable": None}})
        for resource in self._kinds:
            if obj := self._world.objects(resource).get(NAMES[resource]):
                await self._change(resource, obj, _unblocked(resource, obj))
        await self.repair_templates()

    async def provide_volumes(self):
        sets = self._world.objects(r.STATEFUL_SETS).values()
        if any("volumeClaimTemplates" in each["spec"] for each in sets):
            volumes = self._world.objects(r.PERSISTENT_VOLUMES).values()
            free = sum("claimRef" not in each["spec"] for each in volumes)
            for _ in range(MOST_REPLICAS[r.STATEFUL_SETS] - free):
                await self._client.create(r.PERSISTENT_VOLUMES, manifests.volume())

    async def repair_templates(self):
        for resource in ROLLING:
            for obj in list(self._world.objects(resource).values()):
                if is_broken(obj["spec"]["template"]):
                    await self._change(resource, obj, _version(IMAGES[0]))

    async def nudge(self):
        """Deletes the pods that are left to a person: under OnDelete, or stuck in order.

        Also those that were restored after their ReplicaSet had been pruned.
        """
        for pod in list(self._world.objects(r.PODS).values()):
            digest = labels_of(pod).get("pod-template-hash")
            is_stranded = f"{NAMES[r.DEPLOYMENTS]}-{digest}" not in self._world.objects(
                r.REPLICA_SETS
            )
            if digest and is_stranded and FOREIGN in annotations_of(pod) and not owners_of(pod):
                await self._client.delete(r.PODS, key_of(pod))
        for resource in (r.STATEFUL_SETS, r.DAEMON_SETS):
            for obj in list(self._world.objects(resource).values()):
                by_hand = obj["spec"]["updateStrategy"]["type"] == "OnDelete"
                for pod in pods_of(self._world, obj):
                    stuck = is_broken(pod) and (by_hand or resource == r.STATEFUL_SETS)
                    if stuck or (by_hand and image_of(pod) != image_of(obj)):
                        await self._client.delete(r.PODS, key_of(pod))

    async def _create(self, resource, restores=False):
        manifest = manifests.draw(resource, self._random)
        self._world.note(f"creates {resource.kind} {manifest['spec']}")
        create = Restore(self._world).run if restores else self._client.create
        made = await create(resource, manifest)
        # The control plane may hear of this dependent before it hears of the owner.
        metadata = {
            "generateName": "notes-",
            "namespace": "default",
            "ownerReferences": [owned_by(made)],
        }
        await self._client.create(r.CONFIG_MAPS, {"metadata": metadata})

    async def _change(self, resource, obj, spec):
        self._world.note(f"changes {name_of(obj)}: {spec}")
        await self._client.patch(resource, key_of(obj), {"spec": spec}, PatchType.STRATEGIC)

    async def _roll(self, resource, obj):
        """There are few versions, so many a change is a rollback. The last one never starts."""
        if resource in ROLLING:
            others = [each for each in IMAGES if each != image_of(obj)]
            await self._change(resource, obj, _version(self._random.choice(others)))

    async def _scale(self, resource, obj):
        if resource in MOST_REPLICAS:
            replicas = self._random.randint(0, MOST_REPLICAS[resource])
            await self._change(resource, obj, {"replicas": replicas})
        elif resource == r.JOBS:
            await self._change(resource, obj, {"parallelism": self._random.randint(1, 4)})

    async def _tune(self, resource, obj):
        random, spec = self._random, obj["spec"]
        if resource == r.DEPLOYMENTS:
            await self._change(resource, obj, {"paused": not spec.get("paused")})
        elif resource in (r.JOBS, r.CRON_JOBS):
            await self._change(resource, obj, {"suspend": not spec["suspend"]})
        elif resource == r.STATEFUL_SETS:
            changes = [
                {"ordinals": {"start": random.randint(0, 2)}},
                {"persistentVolumeClaimRetentionPolicy": manifests.retention(random)},
                *_partitioned(obj, random.randint(0, 3)),
            ]
            await self._change(resource, obj, random.choice(changes))

    async def _delete(self, resource, obj):
        policy = self._random.choice(("Background", "Foreground", "Orphan"))
        await self._client.delete(resource, key_of(obj), {"propagationPolicy": policy})

    async def _delete_pod(self, _, obj):
        if pods := pods_of(self._world, obj):
            await self._client.delete(r.PODS, key_of(self._random.choice(pods)))

    async def _relabel_pod(self, resource, obj):
        """A released pod would hold a StatefulSet's name, or a large pod's room, for ever."""
        pods = pods_of(self._world, obj)
        if pods and resource in (r.DEPLOYMENTS, r.DAEMON_SETS, r.REPLICATION_CONTROLLERS):
            patch = {"metadata": {"labels": {"app": "debug"}}}
            await self._client.patch(r.PODS, key_of(self._random.choice(pods)), patch)

    async def _drain(self, _, obj):
        for pod in pods_of(self._world, obj):
            eviction = named(name_of(pod), namespace="default")
            with contextlib.suppress(TooManyRequests, NotFound):
                await self._client.create(r.PODS, eviction, "eviction")
            await self._world.clock.settle()

    async def _fail_node(self, *_):
        """One node at most is lost for good, so that there is always room for the large pods."""
        node = self._random.choice(NODE_NAMES)
        self._world.note(f"{'mends' if node in self._failed else 'cuts off'} {node}")
        if node not in self._failed:
            self._failed.append(node)
            self._world.kubelet.fail_node(node)
            await self._world.clock.advance(self._random.choice((0, 55, 75)))
        elif node != NODE_NAMES[-1]:
            self._failed.remove(node)
            self._world.kubelet.recover_node(node)
        else:
            await self._client.delete(r.NODES, ("", node))

    async def _mark_node(self, *_):
        label = {"metadata": {"labels": {"quiet": self._random.choice(("", None))}}}
        cordon = {"spec": {"unschedulable": self._random.choice((True, None))}}
        node, patch = self._random.choice(NODE_NAMES), self._random.choice((label, cordon))
        await self._client.patch(r.NODES, ("", node), patch)

    async def _crash(self, *_):
        self._world.crash()


def _version(image):
    scheduler = "nobody" if image == IMAGES[-1] else "default-scheduler"
    containers = [{"name": "main", "image": image}]
    return {"template": {"spec": {"containers": containers, "schedulerName": scheduler}}}


def _partitioned(obj, partition):
    if dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition") is not None:
        yield {"updateStrategy": {"rollingUpdate": {"partition": partition}}}


def _unblocked(resource, obj):
    if resource == r.DEPLOYMENTS:
        return {"paused": False}
    if resource in (r.JOBS, r.CRON_JOBS):
        return {"suspend": resource == r.CRON_JOBS}
    return next(_partitioned(obj, 0), {})
