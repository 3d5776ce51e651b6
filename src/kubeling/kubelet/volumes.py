"""Works out the files of the volumes that come from the API, and keeps them current."""

import base64
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubeling.client.runner import Runner
from kubeling.kubelet.downward import field_value, resource_value
from kubeling.model.errors import ApiError
from kubeling.model.objects import EMPTY, Object, canonical, filled, namespace_of
from kubeling.model.resources import CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS
from kubeling.runtime.protocol import File, Files, Runtime, RuntimeFailure
from kubeling.runtime.state import PodRef

_RETRY_SECONDS = 10
_TOKEN_LIFE_USED = 0.8


class Outcome(NamedTuple):
    trouble: str = ""
    recheck_at: float | None = None


class _Token(NamedTuple):
    text: str
    renew_at: float


class Volumes:
    def __init__(self, runner: Runner, runtime: Runtime, wake: Callable[[PodRef], None]) -> None:
        self._runner = runner
        self._runtime = runtime
        self._wake = wake
        self._objects = {
            "configMap": runner.informer(CONFIG_MAPS),
            "secret": runner.informer(SECRETS),
        }
        self._tokens: dict[PodRef, dict[bytes, _Token]] = {}
        self._readers: dict[PodRef, None] = runner.remember("kubelet/volume-readers", dict)
        for informer in self._objects.values():
            informer.on_change(self._on_change)

    async def sync(self, pod: Object, node: Object) -> Outcome:
        """A simulated pod waits for what it mounts, as a real one does, but gets no files."""
        ref, real = PodRef.of(pod), self._runtime.has_files
        self._readers[ref] = None
        for volume in pod["spec"].get("volumes", ()):
            failed = f'MountVolume.SetUp failed for volume "{volume["name"]}" : '
            try:
                files = await self._files(pod, node, volume)
                await self._runtime.prepare_volume(pod, volume, files)
            except _Absent as error:
                return Outcome(failed + str(error))
            except (RuntimeFailure, ApiError) as error:
                return Outcome(failed + str(error), self._runner.clock.now() + _RETRY_SECONDS)
        if not real:
            del self._readers[ref]
        renewals = (token.renew_at for token in self._tokens.get(ref, EMPTY).values())
        return Outcome(recheck_at=min(renewals, default=None))

    def forget(self, pod: PodRef) -> None:
        self._tokens.pop(pod, None)
        self._readers.pop(pod, None)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        for pod in self._readers:
            if pod.namespace == namespace_of(new or old or {}):
                self._wake(pod)

    async def _files(self, pod: Object, node: Object, volume: Object) -> Files | None:
        """None for a volume whose content does not come from the API."""
        field = next((f for f in (*self._objects, "downwardAPI", "projected") if f in volume), None)
        if field is None:
            return None
        files: Files = {}
        for source in (
            volume[field]["sources"] or () if field == "projected" else [{field: volume[field]}]
        ):
            for kind, settings in source.items():
                holder = self._holder(pod, kind, settings) if kind in self._objects else EMPTY
                if not self._runtime.has_files:
                    continue
                if kind == "serviceAccountToken":
                    contents = [(settings, (await self._token(pod, settings)).encode())]
                elif kind == "downwardAPI":
                    contents = [
                        (item, _fact(pod, node, item)) for item in settings.get("items", ())
                    ]
                else:
                    contents = list(_entries(kind, holder, settings))
                default_mode = volume[field]["defaultMode"]
                files |= {
                    i["path"]: File(data, i.get("mode", default_mode)) for i, data in contents
                }
        return files

    def _holder(self, pod: Object, kind: str, settings: Object) -> Object:
        name = settings.get("name") or settings.get("secretName", "")
        holder = self._objects[kind].get((namespace_of(pod), name))
        if settings.get("optional"):
            return holder or EMPTY
        if holder is None:
            raise _Absent(f'{kind.lower()} "{name}" not found')
        for item in settings.get("items", ()):
            if not any(item["key"] in holder.get(field, ()) for field in ("data", "binaryData")):
                raise _Absent(f"{kind.lower()} references non-existent key: {item['key']}")
        return holder

    async def _token(self, pod: Object, settings: Object) -> str:
        ref, now = PodRef.of(pod), self._runner.clock.now()
        tokens, key = self._tokens.setdefault(ref, {}), canonical(settings)
        if key not in tokens or now >= tokens[key].renew_at:
            seconds, audience = settings["expirationSeconds"], settings.get("audience")
            bound = {"apiVersion": "v1", "kind": "Pod", "name": ref.name, "uid": ref.uid}
            spec = {"expirationSeconds": seconds, "boundObjectRef": bound}
            account = {
                "namespace": ref.namespace,
                "name": pod["spec"].get("serviceAccountName", "default"),
            }
            request = {"metadata": account, "spec": filled(spec, audiences=audience and [audience])}
            answer = await self._runner.client.create(SERVICE_ACCOUNTS, request, "token")
            tokens[key] = _Token(
                answer["status"]["token"], now + min(seconds * _TOKEN_LIFE_USED, 86400)
            )
        return tokens[key].text


class _Absent(Exception):
    """A ConfigMap or Secret, or a key of one. Its arrival wakes the pod, so no timer is needed."""


def _fact(pod: Object, node: Object, item: Object) -> bytes:
    if "fieldRef" in item:
        return field_value(pod, item["fieldRef"]["fieldPath"]).encode()
    return resource_value(pod, node, item["resourceFieldRef"], "").encode()


def _entries(kind: str, holder: Object, settings: Object) -> Iterator[tuple[Object, bytes]]:
    encoded = holder.get("data" if kind == "secret" else "binaryData", EMPTY)
    data = {key: base64.b64decode(value or "") for key, value in encoded.items()}
    if kind == "configMap":
        data |= {key: text.encode() for key, text in holder.get("data", EMPTY).items()}
    for item in settings.get("items") or ({"key": key, "path": key} for key in data):
        if item["key"] in data:
            yield item, data[item["key"]]
