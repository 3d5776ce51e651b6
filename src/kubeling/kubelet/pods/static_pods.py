"""Static pods: those that files on the node describe, instead of objects in the API.

For a pod `web` in the `staticPodPath`, the kubelet of `node-1` creates the mirror pod `web-node-1`,
through which the pod shows in kubectl. The file alone decides: a mirror pod that is deleted or
edited is made again.

The new mirror pod has a new uid, and yet the containers must run on. So a static pod is known by a
hash of its manifest (see `PodRef.of`), and its worker waits while the mirror pod is missing.

Upstream: `sourceFile`, in pkg/kubelet/config/file.go, and `basicMirrorClient`, in
pkg/kubelet/pod/mirror_client.go.
Differs: a static pod starts only once the API has taken its mirror pod, so it cannot be what runs
the API server. There is no `staticPodURL`.
"""

import hashlib
import logging
from collections.abc import Callable, Collection
from pathlib import Path

from kubeling.kubelet.node.admission import is_static
from kubeling.kubelet.node.status import owner_reference
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.encoding.yaml_text import parse_yaml
from kubeling.machinery.errors import AlreadyExists, ApiError
from kubeling.machinery.objects import Key, Object, canonical, is_terminating, key_of, with_metadata
from kubeling.machinery.resources import NODES, PODS
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import node_of
from kubeling.runtime.state import PodRef

_LARGEST_FILE = 10 * 1024 * 1024
_NEVER_EVICTED = {"operator": "Exists", "effect": "NoExecute"}
_log = logging.getLogger(__name__)


class StaticPods:
    def __init__(
        self, deps: Dependencies, nodes: Collection[str], wake: Callable[[PodRef], None]
    ) -> None:
        self._deps = deps
        self._nodes = nodes
        self._wake = wake
        self._manifests: dict[Path, Object] = {}
        self._wanted: dict[Key, Object] = {}
        self._complaints: dict[object, str] = {}
        self._files = deps.manager.queue("static-pod-files", self._rescan)
        self._mirrors = deps.manager.queue("mirror-pods", self._mirror)
        self._pods = deps.manager.informer(PODS)
        self._pods.on_change(self._on_pod_change)
        if deps.settings.static_pod_path:
            self._scan()  # before any pod is worked on, or those that run would pass for orphans
            self._files.add(deps.settings.static_pod_path)

    def refs(self) -> list[PodRef]:
        return list(map(PodRef.of, self._wanted.values()))

    def awaits_mirror(self, ref: PodRef, pod: Object | None) -> bool:
        """Whether this is a static pod whose mirror pod is missing, edited or being deleted."""
        wanted = self._wanted.get((ref.namespace, ref.name))
        if wanted is None or PodRef.of(wanted) != ref:
            return False
        return pod is None or not _mirrors(pod, wanted)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if (pod := new or old) and (key_of(pod) in self._wanted or self._is_our_mirror(pod)):
            self._mirrors.add(key_of(pod))

    def _is_our_mirror(self, pod: Object) -> bool:
        return is_static(pod) and node_of(pod) in self._nodes

    async def _rescan(self, _: str) -> float:
        self._scan()
        return self._deps.now() + self._deps.settings.file_check_frequency

    def _scan(self) -> None:
        """A file that has become unreadable keeps the pod that it last gave."""
        top = Path(self._deps.settings.static_pod_path).expanduser()
        if not top.exists():
            self._complain(top, f"there are no static pods, since {top} does not exist")
        files = [top] if top.is_file() else sorted(filter(Path.is_file, top.glob("[!.]*")))
        known, self._manifests = self._manifests, {}
        for file in files:
            try:
                self._manifests[file] = _read(file)
                self._complaints.pop(file, None)
            except (OSError, ValueError) as error:
                self._complain(file, f"cannot read the static pod in {file}: {error}")
                self._manifests |= {file: known[file]} if file in known else {}
        if self._manifests == known:
            return
        mirrors = (_mirror_of(each, n) for each in self._manifests.values() for n in self._nodes)
        before, self._wanted = self._wanted, {key_of(mirror): mirror for mirror in mirrors}
        for key in sorted({*before, *self._wanted}):
            self._mirrors.add(key)
            if key in before:
                self._wake(PodRef.of(before[key]))

    async def _mirror(self, key: Key) -> float | None:
        """Creates or deletes the mirror pod of this name, as the files demand."""
        wanted, pod = self._wanted.get(key), self._pods.get(key)
        if pod and self._is_our_mirror(pod):
            if wanted and PodRef.of(pod) == PodRef.of(wanted):
                if not _mirrors(pod, wanted):
                    await self._deps.delete_pod(pod, at_once=True)
            elif not is_terminating(pod):
                await self._deps.delete_pod(pod, at_once=False)  # its file has gone or changed
        elif wanted and pod:
            self._complain(key, f"the static pod {'/'.join(key)} waits for another of its name")
        elif wanted:
            return await self._create(wanted)
        return None

    async def _create(self, mirror: Object) -> float | None:
        client = self._deps.client_for(mirror)
        key, node = key_of(mirror), await client.get(NODES, ("", node_of(mirror)))
        owner = owner_reference(node) | {"controller": True}
        try:
            await client.create(PODS, with_metadata(mirror, ownerReferences=[owner]))
        except AlreadyExists:
            pass  # the cache is behind, and will tell
        except ApiError as error:
            self._complain(key, f"the static pod {'/'.join(key)} cannot run: {error}")
            return self._deps.now() + self._deps.settings.file_check_frequency
        self._complaints.pop(key, None)
        return None

    def _complain(self, subject: object, message: str) -> None:
        """Logs each problem once, and not at every scan."""
        if self._complaints.get(subject) != message:
            self._complaints[subject] = message
            _log.warning("%s", message)


def _mirrors(pod: Object, wanted: Object) -> bool:
    """Whether the pod is the wanted mirror pod, with its spec unedited."""
    is_untouched = pod["metadata"]["generation"] == 1 and not is_terminating(pod)
    return is_untouched and PodRef.of(pod) == PodRef.of(wanted)


def _read(file: Path) -> Object:
    if file.stat().st_size > _LARGEST_FILE:
        raise ValueError("it is larger than 10 MiB")
    documents = [value for value, _ in parse_yaml(file.read_bytes(), 100_000) if value is not None]
    match documents:
        case [{"kind": "Pod", "metadata": {"name": str()} as meta, "spec": dict() as spec} as pod]:
            _check_type(meta, "namespace", str)
            _check_type(meta, "annotations", dict)
            _check_type(spec, "tolerations", list)
            return dict(pod)
    raise ValueError("it must hold one Pod, with a name and a spec")


def _check_type(parent: Object, name: str, wanted: type) -> None:
    """For the fields that are read here. The API server checks the others."""
    if parent.get(name) and not isinstance(parent[name], wanted):
        raise ValueError(f"its {name} field is of the wrong type")


def _mirror_of(manifest: Object, node: str) -> Object:
    meta, spec = manifest["metadata"], manifest["spec"]
    digest = hashlib.sha256(canonical([manifest, node])).hexdigest()[:32]
    origin = {"kubernetes.io/config.source": "file", "kubernetes.io/config.hash": digest}
    tolerations = [*(spec.get("tolerations") or ()), _NEVER_EVICTED]
    return PODS.type_meta | {
        "metadata": {
            "name": f"{meta['name']}-{node}",
            "namespace": meta.get("namespace") or "default",
            "labels": {} if meta.get("labels") is None else meta["labels"],
            "annotations": (meta.get("annotations") or {}) | origin | {MIRROR_ANNOTATION: digest},
        },
        "spec": spec | {"nodeName": node, "tolerations": tolerations},
    }
