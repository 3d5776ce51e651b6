"""Works out the files of the volumes that come from the API, and keeps them current.

ConfigMaps, Secrets, the downward API and ServiceAccount tokens all become files. They are worked
out at each sync of the pod, and the runtime writes them if they have changed. A change to a source
wakes the pod, and so does the time to renew a token: after four fifths of its life, or a day.

Upstream: pkg/volume/projected, with pkg/volume/configmap, pkg/volume/secret and
pkg/volume/downwardapi, and `Manager`, in pkg/kubelet/token.
Differs: one pod's files from the API may come to 100 MiB at most.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubeling.kubelet.containers.downward import field_value, resource_value
from kubeling.kubelet.containers.expansion import MIB, ExpansionBudget
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.missing_sources import MissingSources
from kubeling.kubelet.shared.sources import SOURCE_KINDS, contents
from kubeling.kubelet.volumes.claims import MOUNTED_KINDS, backing_of, claim_name, volumes_to_mount
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import EMPTY, Object, canonical, name_of, namespace_of, uid_of
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, SERVICE_ACCOUNTS
from kubeling.rules.pods import all_containers
from kubeling.runtime.protocol import File, Files, RuntimeFailure
from kubeling.runtime.state import PodRef

_RETRY_SECONDS = 10
_TOKEN_LIFE_USED, _LONGEST_TOKEN_USE = 0.8, 86400
_FROM_THE_API = (*SOURCE_KINDS, "downwardAPI", "projected")
_MOST_IN_FILES = 100 * MIB
_COST_OF_A_FILE = 512  # so that empty ones are bounded too


class _Token(NamedTuple):
    text: str
    renew_at: float


class ProjectedVolumes:
    """Also has the runtime prepare the volumes without content, such as an `emptyDir`."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._tokens: dict[PodRef, dict[bytes, _Token]] = {}

    async def sync(self, pod: Object, node: Object) -> tuple[str, float]:
        """Returns the first error, if there is one, and the time at which to call again.

        A simulated pod waits for what it mounts, as a real one does, but gets no files.
        """
        errors, deadlines = [], [math.inf]
        budget = ExpansionBudget("the pod's files from the API", _MOST_IN_FILES)
        for volume in pod["spec"].get("volumes", ()):
            try:
                if not MOUNTED_KINDS.isdisjoint(volume):
                    if self._deps.runtime.host_resources:
                        continue  # a real mount takes time, and is the VolumeManager's work
                    await self._check_claim(pod, node, volume)
                files = await self._files(pod, node, volume, budget)
                await self._deps.runtime.prepare_volume(pod, volume, files)
            except (_Absent, RuntimeFailure, ApiError) as error:
                errors.append(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}')
                if not isinstance(error, _Absent):
                    deadlines.append(self._deps.now() + _RETRY_SECONDS)
        renewals = (token.renew_at for token in self._tokens.get(PodRef.of(pod), EMPTY).values())
        deadlines += (each for each in renewals if each > self._deps.now())
        return errors[0] if errors else "", min(deadlines)

    def forget(self, pod: PodRef) -> None:
        self._tokens.pop(pod, None)
        self._deps.sources.forget(pod)

    async def _check_claim(self, pod: Object, node: Object, volume: Object) -> None:
        if (name := claim_name(pod, volume)) and volume in volumes_to_mount(pod):
            self._deps.sources.follow(PodRef.of(pod), PERSISTENT_VOLUME_CLAIMS, name)
            await backing_of(self._deps.sources, pod, node, volume)

    async def _files(
        self, pod: Object, node: Object, volume: Object, budget: ExpansionBudget
    ) -> Files | None:
        """None for a volume whose content does not come from the API."""
        if (field := next((each for each in _FROM_THE_API if each in volume), None)) is None:
            return None
        whole, files = volume[field], {}
        # A plain configMap, secret or downwardAPI volume is a projected one with a single source.
        sources = whole["sources"] if field == "projected" else [{field: whole}]
        for source in sources or ():
            for kind, settings in source.items():
                obj = EMPTY
                if kind in SOURCE_KINDS:
                    obj = await self._source_object(pod, volume, kind, settings)
                if not self._deps.runtime.has_files(pod):
                    continue
                items: Iterable[tuple[Object, bytes]]
                if kind == "serviceAccountToken":
                    items = [(_token_item(pod, settings), await self._token(pod, settings))]
                elif kind == "downwardAPI":
                    asked = settings.get("items", ())
                    items = ((item, _downward_value(pod, node, item)) for item in asked)
                else:
                    items = _entries(kind, obj, settings)
                for item, data in items:
                    budget.spend(_COST_OF_A_FILE + len(data))
                    mode = item.get("mode", whole["defaultMode"])
                    files[item["path"]] = File(data, mode, item.get("owner"))
        return files

    async def _source_object(
        self, pod: Object, volume: Object, kind: str, settings: Object
    ) -> Object:
        """The ConfigMap or Secret. It is empty if it is missing, and the pod can do without."""
        ref, sources, resource = PodRef.of(pod), self._deps.sources, SOURCE_KINDS[kind]
        name = settings.get("name") or settings.get("secretName", "")
        sources.follow(ref, resource, name)
        obj = await sources.get(pod, resource, (ref.namespace, name))
        if settings.get("optional"):
            return obj or EMPTY

        def absent(words: str, key: str = "") -> None:
            missing = MissingSources(self._deps, pod, _readers(pod, volume))
            if complaint := missing.complaint(words, resource, name, key):
                raise _Absent(complaint)

        if obj is None:
            absent(f'{kind.lower()} "{name}" not found')
            return EMPTY
        for item in settings.get("items", ()):
            if not any(item["key"] in obj.get(field, ()) for field in ("data", "binaryData")):
                word = "secret" if kind == "secret" else "config"
                absent(f"references non-existent {word} key: {item['key']}", item["key"])
        return obj

    async def _token(self, pod: Object, settings: Object) -> bytes:
        now, key = self._deps.now(), canonical([uid_of(pod), settings])
        tokens = self._tokens.setdefault(PodRef.of(pod), {})
        if key not in tokens or now >= tokens[key].renew_at:
            request = token_request(pod, settings)
            answer = await self._deps.client_for(pod).create(SERVICE_ACCOUNTS, request, "token")
            life = min(settings["expirationSeconds"] * _TOKEN_LIFE_USED, _LONGEST_TOKEN_USE)
            tokens[key] = _Token(answer["status"]["token"], now + life)
        return tokens[key].text.encode()


class _Absent(Exception):
    """A ConfigMap or Secret, or a key of one. Its arrival wakes the pod, so no timer is needed."""


def _readers(pod: Object, volume: Object) -> list[Object]:
    """The containers that mount the volume. If none does, it still holds up all of them."""
    containers = list(all_containers(pod["spec"]))
    mounting = [
        each
        for each in containers
        if any(mount["name"] == volume["name"] for mount in each.get("volumeMounts", ()))
    ]
    return mounting or containers


def _downward_value(pod: Object, node: Object, item: Object) -> bytes:
    if "fieldRef" in item:
        return field_value(pod, item["fieldRef"]["fieldPath"]).encode()
    return resource_value(pod, node, item["resourceFieldRef"], "").encode()


def _entries(kind: str, obj: Object, settings: Object) -> Iterator[tuple[Object, bytes]]:
    chosen = settings.get("items")
    keys = [item["key"] for item in chosen] if chosen else None
    data = contents(SOURCE_KINDS[kind], obj, keys)
    for item in chosen or ({"key": key, "path": key} for key in data):
        if item["key"] in data:
            yield item, data[item["key"]]


def token_request(pod: Object, settings: Object) -> Object:
    """The body of a TokenRequest. The token is bound to the pod, and is void once that is gone."""
    bound = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)}
    spec = {"expirationSeconds": settings["expirationSeconds"], "boundObjectRef": bound}
    account = pod["spec"].get("serviceAccountName", "default")
    if audience := settings.get("audience"):
        spec["audiences"] = [audience]
    return {"metadata": {"namespace": namespace_of(pod), "name": account}, "spec": spec}


def _token_item(pod: Object, settings: Object) -> Object:
    """Where it is known who is to read a token, nobody else may."""
    shared = pod["spec"]["securityContext"]
    users = {
        (shared | each.get("securityContext", EMPTY)).get("runAsUser")
        for each in all_containers(pod["spec"])
    }
    owner = users.pop() if len(users) == 1 else None
    is_private = owner is not None or "fsGroup" in shared
    return (settings | {"owner": owner, "mode": 0o600}) if is_private else settings
