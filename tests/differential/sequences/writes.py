"""Draws the next write of a sequence: who writes, in which version, by which verb, and what."""

from typing import Any, NamedTuple

from kubeling.machinery.objects import canonical
from kubeling.machinery.schema.catalog import SchemaType, type_of
from tests.differential.sequences import edits

_MANAGERS = ("first", "second", "third", "kubectl")
_VERBS = {"apply": 9, "strategic": 5, "merge": 3, "json": 2, "update": 3}
_SCALE = {"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": 1}}


class Version(NamedTuple):
    """An object as one version of its kind has it."""

    sample: dict
    type: SchemaType
    collection: str
    subresources: list[str]
    built_in: bool

    @property
    def path(self):
        return f"{self.collection}/{self.sample['metadata']['name']}"

    def through(self, subresource):
        if subresource != "scale":
            return self
        scale = _SCALE | {"metadata": {"name": self.sample["metadata"]["name"]}}
        return self._replace(sample=scale, type=type_of("autoscaling/v1", "Scale"))


class Write(NamedTuple):
    verb: str
    path: str
    query: dict
    bodies: list[Any]
    """One for each server. They differ only in what a server chose, such as a uid."""

    def send(self, api, body):
        """As kubectl spells it. Kubernetes compares an opaque field byte by byte."""
        body = canonical(body)
        if self.verb in ("create", "update"):
            method = "POST" if self.verb == "create" else "PUT"
            return api.request(method, self.path, body, **self.query)
        return api.patch(self.path, body, self.verb, **self.query)


def _former(version):
    """An entry such as a backup of an older cluster has: in a version that is no longer served."""
    served = version.sample["apiVersion"]
    return {
        "manager": "former",
        "operation": "Apply",
        "apiVersion": f"{served}beta1" if version.built_in else served,
        "time": "2020-01-01T00:00:00Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
            "f:metadata": {"f:labels": {"f:a": {}}},
            "f:spec": {"f:selector": {"f:app": {}}},
        },
    }


class Writers:
    """Several managers of one object. An applier mostly edits what it applied last."""

    def __init__(self, random, servers):
        self._random, self._servers = random, servers
        self._applied = {}

    def creation(self, version, attempt):
        """Half of all first attempts are spoilt, and no later one."""
        random, body = self._random, version.sample
        if attempt == 0 and random.random() < 0.5:
            body = edits.spoilt(random, self._excerpt(version, 0.9), version.type)
        query = {"fieldManager": _MANAGERS[0]}
        if random.random() < 0.4:
            return Write("create", version.collection, query, [body, body])
        self._applied[_MANAGERS[0], version.path] = body
        return Write("apply", version.path, query, [body, body])

    def change(self, version):
        random = self._random
        verbs = {v: weight for v, weight in _VERBS.items() if version.built_in or v != "strategic"}
        (verb,) = random.choices(list(verbs), list(verbs.values()))
        (manager,) = random.choices(_MANAGERS, [4, 3, 2, 1])
        path, query = version.path, {"fieldManager": manager}
        if version.subresources and random.random() < 0.2:
            subresource = random.choice(version.subresources)
            version, path = version.through(subresource), f"{path}/{subresource}"
        if verb == "apply":
            query["force"] = random.choice(["true", "false"])
            return Write(verb, path, query, [self._configuration(version, manager, path)] * 2)
        if verb in ("merge", "strategic"):
            return Write(verb, path, query, [self._patch(version, verb)] * 2)
        # Each server's body is drawn from its own object, with the same random numbers.
        draw, state, bodies = (
            self._replacement if verb == "update" else self._operations,
            random.getstate(),
            [],
        )
        for api in self._servers:
            random.setstate(state)
            reply = api.get(path)
            bodies.append(draw(version, reply.body if reply.code == 200 else version.sample))
        return Write(verb, path, query, bodies)

    def _excerpt(self, version, share):
        sample = version.sample
        part = edits.excerpt(self._random, sample, version.type, share)
        metadata = part.get("metadata", {}) | {"name": sample["metadata"]["name"]}
        return (
            part | {name: sample[name] for name in ("apiVersion", "kind")} | {"metadata": metadata}
        )

    def _configuration(self, version, manager, path):
        random = self._random
        config = self._applied.get((manager, path))
        if config is None or random.random() < 0.4:
            config = self._excerpt(version, random.choice([0.3, 0.6, 0.9, 1]))
        if random.random() < 0.6:
            self._applied[manager, path] = config
        config = edits.spoilt(random, config, version.type)
        if random.random() < 0.01:
            config = config | {"metadata": config["metadata"] | {"managedFields": []}}
        return config

    def _patch(self, version, verb):
        random, sample, type_ = self._random, version.sample, version.type
        patch = edits.excerpt(random, sample, type_, random.choice([0.3, 0.6, 0.9]))
        patch = edits.spoilt(random, patch, type_)
        return edits.with_directives(random, patch, sample, type_) if verb == "strategic" else patch

    def _operations(self, version, stored):
        return edits.json_operations(self._random, stored, version.sample, version.type)

    def _replacement(self, version, stored):
        random, metadata = self._random, stored["metadata"]
        if random.random() < 0.25:
            stored = self._excerpt(version, random.choice([0.9, 1]))
            stored["metadata"]["resourceVersion"] = metadata.get("resourceVersion")
        elif random.random() < 0.2:
            entries = random.choice(
                [None, [], [{}], [*metadata.get("managedFields", ()), _former(version)]]
            )
            stored = stored | {"metadata": metadata | {"managedFields": entries}}
        return edits.spoilt(random, stored, version.type)
