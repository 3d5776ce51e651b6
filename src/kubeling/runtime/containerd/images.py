"""Loads image archives, under the names by which pods will ask for them.

CRI can only pull, so this uses `ctr`. That may keep a name as the archive spells it, while CRI
looks `web:1` up as `docker.io/library/web:1`. So such an image is tagged again with its full name.

Upstream: none; a kubelet only pulls.
"""

import asyncio
import json
import os
import re
import tarfile
import tempfile
from pathlib import Path
from typing import IO, Any

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.host import run, snapshotter
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.image_names import full_name

_NAME = re.compile(r"[A-Za-z0-9][-\w.:/@]*", re.ASCII)
_NAME_ANNOTATIONS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


async def load_archive(layout: Layout, cri: Cri, path: Path) -> list[str]:
    """Takes `docker save` and OCI archives, compressed or not. Returns the names of the images.

    An image for which the archive gives no name, or only a tag, is named after the file.
    """
    base = re.sub("[^a-z0-9]+", "-", path.name.partition(".")[0].lower()).strip("-") or "image"
    base = full_name(base).removesuffix(":latest")
    ctr = ("ctr", "--address", str(layout.socket), "--namespace", "k8s.io", "images")
    unpacking = () if snapshotter(layout.home) == "overlayfs" else ("--no-unpack",)
    with tempfile.TemporaryFile(dir=layout.home) as plain:
        given = _unpack(path, plain)
        names = [name if re.search("[/:@]", name) else f"{base}:{name}" for name in given]
        # Given a base name for the bare tags, ctr passes over the images that have whole names.
        namings = [("--base-name", base) if name not in given else () for name in names]
        for naming in dict.fromkeys(namings) or [("--index-name", f"{base}:latest")]:
            os.lseek(plain.fileno(), 0, os.SEEK_SET)
            await run(*ctr, "import", *unpacking, *naming, "-", stdin=plain)
    for name in names:
        if full_name(name) != name:
            await run(*ctr, "tag", "--force", name, full_name(name))
            await run(*ctr, "remove", name)
    names = list(map(full_name, names)) or [f"{base}:latest"]
    for name in names:
        await _await_image(cri, name)
    return names


def _unpack(path: Path, plain: IO[bytes]) -> list[str]:
    """Writes the archive without its compression, and returns the names that it gives."""
    try:
        with tarfile.open(path) as archive:
            names = _names_in(archive)
            archive.fileobj.seek(0)
            while chunk := archive.fileobj.read(1 << 20):
                plain.write(chunk)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror or error}") from None
    except (tarfile.TarError, EOFError, ValueError, LookupError, TypeError, AttributeError):
        hint = "make one with `docker save`, or as an OCI archive"
        raise SetupError(f"{path} is not a whole image archive; {hint}") from None
    plain.flush()
    return names


def _names_in(archive: tarfile.TarFile) -> list[str]:
    members = {member.name.removeprefix("./"): member for member in archive}

    def document(name: str) -> Any:
        return json.load(archive.extractfile(members[name]))  # type: ignore[arg-type]

    if "oci-layout" in members:
        marks = (entry.get("annotations", {}) for entry in document("index.json")["manifests"])
        found = (next((each[k] for k in _NAME_ANNOTATIONS if k in each), None) for each in marks)
        names = list(filter(None, found))
    else:
        images = document("manifest.json")
        names = [full_name(tag) for image in images for tag in image.get("RepoTags") or ()]
    if not all(map(_NAME.fullmatch, names)):
        raise ValueError("not an image name")
    return list(dict.fromkeys(names))


async def _await_image(cri: Cri, name: str) -> None:
    """CRI hears of an import a moment after it has ended."""
    for _ in range(500):
        if await cri.image(name):
            return
        await asyncio.sleep(0.01)
    hint = "check that it is for this machine's CPU"
    raise SetupError(f"{name} was loaded but cannot be run; {hint}")
