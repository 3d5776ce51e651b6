"""Reads manifests in the forms in which people keep them.

A manifest is a dict, YAML or JSON text, a file, a folder, or a list of those, and any of them may
hold a `List`. All become one flat list of objects. Each remembers where it came from, so that an
error can say "web.yaml, document 2". A folder with a kustomization means what kubectl builds of it.

Upstream: `Builder`, in staging/src/k8s.io/cli-runtime/pkg/resource, reads `kubectl apply -f`.
Differs: fetches no URLs, does not enter subfolders, and needs no `-k` for a kustomization.
"""

import io
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kubeling.machinery.encoding.documents import BYTE_ORDER_MARK, parse_documents
from kubeling.machinery.encoding.json_text import parse_json
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.setup_error import SetupError

Manifest = Mapping[str, Any] | Iterable[Any] | str | bytes | os.PathLike[str]

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Document(NamedTuple):
    obj: Object
    origin: str
    """For error messages, such as `web.yaml, document 2`."""
    folder: Path = Path()
    """That of its file, if it came from one."""


def read_manifest(manifest: Manifest) -> list[Document]:
    """Returns copies, so the caller may go on changing its own objects. Raises BadRequest."""
    return list(_documents(manifest, "the manifest"))


def _documents(manifest: Any, source: str) -> Iterator[Document]:
    if isinstance(manifest, bytes) or (isinstance(manifest, str) and _is_text(manifest)):
        yield from _parsed(manifest, source)
    elif isinstance(manifest, str | os.PathLike) and _has_kustomization(Path(manifest)):
        yield from _parsed(_kustomized(Path(manifest)), f"the kustomization in {Path(manifest)}")
    elif isinstance(manifest, str | os.PathLike):
        for file in _files(Path(manifest)):
            for document in _parsed(file.read_bytes(), str(file)):
                yield document._replace(folder=file.parent)
    elif isinstance(manifest, io.IOBase):
        yield from _parsed(manifest.read(), str(getattr(manifest, "name", source)))
    elif isinstance(manifest, Collection | Iterator) and not isinstance(manifest, Mapping):
        for number, item in enumerate(manifest, 1):
            if item is not None:  # an empty document, as PyYAML loads it
                yield from _documents(item, f"{source}, item {number}")
    else:
        yield from _objects(in_wire_form(manifest, source), source)


def in_wire_form(value: object, source: str) -> Any:
    """A copy of what a caller made, as if it had come as JSON."""
    try:
        return parse_json(msgspec.json.encode(value, enc_hook=_as_dict))[0]
    except (TypeError, ValueError) as error:
        raise BadRequest(f"{source} is not plain data: {error}") from None


def _as_dict(value: object) -> Object:
    if not isinstance(value, Mapping):
        raise TypeError(f"it has a {type(value).__name__} where a dict, list or scalar belongs")
    return dict(value)


def _is_text(given: str) -> bool:
    """Whether the string is the manifest itself, rather than a path."""
    return not given or "\n" in given or given.lstrip(BYTE_ORDER_MARK).lstrip().startswith("{")


def _has_kustomization(path: Path) -> bool:
    """Where case is ignored, asking for `Kustomization` would find `kustomization` too."""
    return path.is_dir() and any(file.name in _KUSTOMIZATIONS for file in path.iterdir())


def _kustomized(folder: Path) -> bytes:
    """The folder's own files would be wrong: they are patches, or lack what it adds to them."""
    import subprocess

    if (kubectl := shutil.which("kubectl")) is None:
        fix = "install it, or apply the output of `kustomize build`"
        raise SetupError(f"{folder} has a kustomization, but kubectl is not in PATH; {fix}")
    command = [kubectl, "kustomize", str(folder.absolute())]  # never taken for a flag or a URL
    built = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if built.returncode:
        why = built.stderr.decode(errors="replace").strip()
        raise BadRequest(f"kubectl cannot build the kustomization in {folder}: {why}")
    return built.stdout


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(f for f in path.iterdir() if f.suffix.lower() in _SUFFIXES and f.is_file())
    if not files:
        raise BadRequest(f"{path} holds no {', '.join(_SUFFIXES)} files")
    return [file for file in files if not file.name.startswith("._")]  # macOS keeps notes in those


def _parsed(text: str | bytes, source: str) -> Iterator[Document]:
    number = 0
    try:
        for number, value in enumerate(parse_documents(text), 1):
            if value is not None:
                yield from _objects(value, f"{source}, document {number}")
    except ValueError as error:
        raise BadRequest(f"{source}, document {number + 1} cannot be parsed: {error}") from None


def _objects(value: Any, origin: str) -> Iterator[Document]:
    if isinstance(value, list):
        yield from _items(value, origin, {})
        return
    names = (isinstance(value, dict) and value.get(field) for field in ("apiVersion", "kind"))
    if not all(name and isinstance(name, str) for name in names):
        raise BadRequest(f"{origin} is not an object with an apiVersion and a kind{_found(value)}")
    if value["kind"].endswith("List") and isinstance(value.get("items", 0), list | None):
        # The API leaves the type out of the items of a list such as PodList.
        kind = value["kind"].removesuffix("List")
        implied = {"apiVersion": value["apiVersion"], "kind": kind} if kind else {}
        yield from _items(value["items"] or [], origin, implied)
    else:
        yield Document(value, origin)


def _found(value: Any) -> str:
    """In ASCII, so that a character that looks like another shows."""
    if isinstance(value, str):
        return f"; it is the text {value[:60]!a}"
    return f"; it has {list(value)[:6]!a}" if isinstance(value, dict) and value else ""


def _items(items: list[Any], origin: str, implied: Object) -> Iterator[Document]:
    for number, item in enumerate(items, 1):
        typed = filled(item, **implied) if isinstance(item, dict) else item
        yield from _objects(typed, f"{origin}, item {number}")
