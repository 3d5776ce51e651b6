"""Image archives made from Debian's static busybox, since tests reach no registry."""

import hashlib
import io
import json
import tarfile
from functools import cache
from pathlib import Path

from kubeling.machinery.machine import architecture
from tests.support.programs import program, run


def docker_archive(name, **config):
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    files = {
        "manifest.json": _json(manifest),
        "config.json": _config(config),
        "layer.tar": _layer(),
    }
    return _tar(files)


def oci_archive(name=None, **config):
    files = {"oci-layout": _json({"imageLayoutVersion": "1.0.0"})}

    def blob(media, content):
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        media = f"application/vnd.oci.image.{media}"
        return {"mediaType": media, "digest": f"sha256:{digest}", "size": len(content)}

    parts = {
        "config": blob("config.v1+json", _config(config)),
        "layers": [blob("layer.v1.tar", _layer())],
    }
    entry = blob("manifest.v1+json", _json({"schemaVersion": 2} | parts))
    entry["annotations"] = {"org.opencontainers.image.ref.name": name} if name else {}
    return _tar(files | {"index.json": _json({"schemaVersion": 2, "manifests": [entry]})})


def _json(value):
    return json.dumps(value).encode()


def _config(config):
    serving = (
        'trap "exit 0" TERM; echo "serving on $HOSTNAME"; httpd -p 80 -h /www; sleep 1d & wait'
    )
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(_layer()).hexdigest()}"]}
    config = {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", serving]} | config
    return _json(
        {"architecture": architecture(), "os": "linux", "config": config, "rootfs": layers}
    )


@cache
def _layer():
    busybox = program("busybox")
    tools = set(run(busybox, "--list").stdout.split()) - {"busybox"}
    files = {"bin/busybox": Path(busybox).read_bytes(), "www/index.html": b"hello\n"}
    return _tar(files, {f"bin/{tool}": "busybox" for tool in sorted(tools)})


def _tar(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
