"""Plays a seeded sequence of writes to one object on both servers.

A sequence agrees only if every answer does: of an accepted write the whole object with its
managedFields, and of a refusal the code, the reason and the fields. Nor may Kubeling make a new
revision where Kubernetes makes none.
"""

import contextlib
import json
import secrets
from collections import Counter
from pathlib import Path
from random import Random

import yaml
from urllib3.exceptions import ProtocolError

from kubeling.machinery.objects import deep_copy
from kubeling.machinery.resources import group_version_path
from kubeling.machinery.schema.catalog import type_of
from kubeling.registry.crd.schema import Schema
from tests.differential.answers import differences, essence
from tests.differential.comparison import SAMPLES, Outcome, remove
from tests.differential.sequences import definitions
from tests.differential.sequences.writes import Version, Writers
from tests.support.custom import DEFINITIONS
from tests.support.objects import named
from tests.support.waiting import eventually

_CHANGES = 7
_SHARE_OF_SAMPLES = 0.35
_SHARE_REDEFINED = 0.03
_LEFT_OUT = {
    # Their server writes to them too, at a moment of its own.
    "APIService",
    "CustomResourceDefinition",
    "FlowSchema",
    "ServiceCIDR",
    # They come into force, and out of it, at a moment of their own, and judge other sequences.
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    # Its name is not free.
    "IPAddress",
}


def _subjects():
    by_name = {}
    for obj in yaml.safe_load(Path(__file__).with_name("subjects.yaml").read_text()):
        by_name.setdefault((obj["kind"], obj["metadata"]["name"]), []).append(obj)
    return list(by_name.values())


def _samples():
    """Those of built-in kinds that are stored."""
    return [
        [obj]
        for path in SAMPLES
        for obj in filter(None, yaml.safe_load_all(path.read_text()))
        if not obj["kind"].endswith("Review")
        and obj["kind"] not in _LEFT_OUT
        and "example.com" not in obj["apiVersion"]
    ]


class Sequences(contextlib.ExitStack):
    def __init__(self, servers, wording=False):
        super().__init__()
        self._servers, self._wording = servers, wording
        self._subjects, self._samples = _subjects(), _samples()
        self._run = f"s{secrets.token_hex(3)}"
        self._namespaces, self._discovered, self._schemas = set(), {}, {}
        self.codes = Counter()
        """How often the real server gave each answer, with 0 for none."""
        self._group = f"{self._run}.{definitions.GROUP}"
        for definition in (definitions.gadgets(self._group), definitions.blobs(self._group)):
            self._define(definition, self)

    def play(self, seed):
        """The outcome's case is the story of the sequence, as far as the servers agreed."""
        random, story = Random(seed), [f"seed {seed}"]
        with contextlib.ExitStack() as cleanup:
            for answers in self._answers(random, f"{self._run}-{seed}", story, cleanup):
                if found := list(differences(*answers)):
                    return Outcome("\n".join(story), found)
        return Outcome("\n".join(story), [])

    def _answers(self, random, name, story, cleanup):
        group, redefined_at = self._group, None
        if (chance := random.random()) < _SHARE_REDEFINED:
            group, redefined_at = f"{name}.{definitions.GROUP}", _CHANGES // 2
            self._define(definitions.gadgets(group), cleanup)
            objects = next(s for s in self._subjects if s[0]["metadata"]["name"] == "versioned")
        else:
            objects = random.choice(
                self._samples if chance > 1 - _SHARE_OF_SAMPLES else self._subjects
            )
        versions = [self._version(obj, name, group) for obj in objects]
        for api in self._servers:
            cleanup.callback(remove, api, versions[0].path)
        writers, revisions = Writers(random, self._servers), [None, None]
        for attempt in range(2):
            if revisions[1] is None:
                yield self._send(
                    writers.creation(random.choice(versions), attempt), revisions, story
                )
        for step in range(_CHANGES):
            if step == redefined_at:
                how = random.choice(list(definitions.LATER_VERSIONS))
                story.append(f"redefined: {how}")
                self._redefine(group, definitions.LATER_VERSIONS[how], versions[0])
                versions = versions[:1] if how.startswith("v2") else versions
            yield self._send(writers.change(random.choice(versions)), revisions, story)
        story.append("get")
        yield [essence(api.get(versions[0].path), {}) for api in self._servers]

    def _send(self, write, revisions, story):
        answers, stored = [], [False, False]
        for side, (api, body) in enumerate(zip(self._servers, write.bodies, strict=True)):
            try:
                reply = write.send(api, body)
            except ProtocolError:
                if side == 0:
                    raise
                # Kubernetes has panicked and hung up. Any refusal agrees with that.
                self.codes[0] += 1
                story.append(f"{write.verb} {write.path} {json.dumps(body)} -> no answer")
                return [{"refused": answers[0]["code"] >= 400}, {"refused": True}]
            answer = essence(reply, {"metadata": {"name": "given"}}, self._wording)
            if reply.code < 300:
                revision = reply.body["metadata"]["resourceVersion"]
                stored[side], revisions[side] = revision != revisions[side], revision
            answers.append(answer)
        if stored == [True, False]:
            answers[0]["stored"] = True
        self.codes[reply.code] += 1
        story.append(f"{write.verb} {write.path} {write.query} {json.dumps(body)} -> {reply.code}")
        if reply.code >= 300:
            story[-1] += f" {reply.body.get('message')}"
        return answers

    def _version(self, obj, name, group):
        obj = deep_copy(obj)  # YAML's aliases would make one edit change two places
        api_version = obj["apiVersion"].replace(definitions.GROUP, group)
        sample = obj | {"apiVersion": api_version, "metadata": obj["metadata"] | {"name": name}}
        base = group_version_path(api_version)
        if base not in self._discovered:
            self._discovered[base] = eventually(
                lambda: self._servers[1].get(base).body.get("resources")
            )
        resources = {each["name"]: each for each in self._discovered[base]}
        plural = next(n for n, r in resources.items() if r["kind"] == obj["kind"] and "/" not in n)
        scope = self._namespace(plural) if resources[plural]["namespaced"] else ""
        subresources = [each for each in ("status", "scale") if f"{plural}/{each}" in resources]
        custom = self._schemas.get((api_version, obj["kind"]))
        type_ = custom or type_of(api_version, obj["kind"])
        return Version(sample, type_, f"{base}{scope}/{plural}", subresources, not custom)

    def _namespace(self, plural):
        """One for each resource, so that no quota or limit range judges a pod."""
        # An event about a node must be in `default`.
        name = "default" if plural == "events" else f"{self._run}-{plural}"
        if name not in self._namespaces:
            self._namespaces.add(name)
            for api in self._servers:
                api.post("/api/v1/namespaces", named(name))
                api.post(f"/api/v1/namespaces/{name}/serviceaccounts", named("default"))
        return f"/namespaces/{name}"

    def _define(self, definition, cleanup):
        spec = definition["spec"]
        for api in self._servers:
            api.post(DEFINITIONS, definition).ok()
            cleanup.callback(api.delete, f"{DEFINITIONS}/{definition['metadata']['name']}")
        for version in spec["versions"]:
            api_version = f"{spec['group']}/{version['name']}"
            schema = Schema(version["schema"]["openAPIV3Schema"], root=True)
            self._schemas[api_version, spec["names"]["kind"]] = schema.as_type
            for api in self._servers:
                listed = f'"{spec["names"]["plural"]}"'
                eventually(
                    lambda api=api, at=api_version, listed=listed: (
                        listed in api.get(f"/apis/{at}").text
                    )
                )

    def _redefine(self, group, versions, subject):
        """A new column in the kind's table shows that the change is in force."""
        column = {"name": "Redefined", "type": "string", "jsonPath": ".kind"}
        versions = [each | {"additionalPrinterColumns": [column]} for each in versions]
        table = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}
        for api in self._servers:
            api.patch(f"{DEFINITIONS}/gadgets.{group}", {"spec": {"versions": versions}}).ok()
            eventually(
                lambda api=api: "Redefined" in api.get(subject.collection, headers=table).text
            )
