"""Reads manifests in the forms in which people keep them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kubeling.model.encoding.json_text import parse_json
from kubeling.model.errors import BadRequest
from kubeling.model.objects import Object

Manifest = Object | Sequence[Any] | str | os.PathLike[str]

_SUFFIXES = (".yaml", ".yml", ".json")


class Document(NamedTuple):
    obj: Object
    origin: str
    """For error messages, such as `web.yaml, document 2`."""


def read_manifest(manifest: Manifest) -> list[Document]:
    """The objects are copies, so the caller may go on changing its own."""
    return list(_documents(manifest))


def _documents(manifest: Manifest) -> Iterator[Document]:
    if isinstance(manifest, str) and ("\n" in manifest or manifest.lstrip().startswith("{")):
        yield from _parsed(manifest, "the manifest")
    elif isinstance(manifest, str | os.PathLike):
        path = Path(manifest)
        files = (
            sorted(f for f in path.iterdir() if f.suffix in _SUFFIXES) if path.is_dir() else [path]
        )
        for file in files:
            yield from _parsed(file.read_bytes(), str(file))
    elif isinstance(manifest, Sequence) and not isinstance(manifest, bytes):
        for item in manifest:
            yield from _documents(item)
    else:
        yield from _objects(parse_json(msgspec.json.encode(manifest))[0], "the manifest")


def _parsed(text: str | bytes, source: str) -> Iterator[Document]:
    from kubeling.model.encoding.yaml_text import parse_yaml

    try:
        values = [value for value, _ in parse_yaml(text)]
    except ValueError as error:
        raise BadRequest(f"{source} cannot be parsed: {error}") from None
    for number, value in enumerate(values, 1):
        if value is not None:
            yield from _objects(value, f"{source}, document {number}")


def _objects(value: Any, origin: str) -> Iterator[Document]:
    names = (isinstance(value, dict) and value.get(field) for field in ("apiVersion", "kind"))
    if not all(name and isinstance(name, str) for name in names):
        raise BadRequest(f"{origin} is not an object with an apiVersion and a kind")
    if value["kind"].endswith("List") and "items" in value:
        for item in value["items"] or ():
            yield from _objects(item, origin)
    else:
        yield Document(value, origin)
