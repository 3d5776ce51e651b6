"""The sandbox image, built here so that a first pod needs no registry.

Its one program holds a pod's namespaces open. It ignores SIGCHLD, which makes the kernel reap the
orphans that it inherits, and then sleeps for ever.
"""

import hashlib
import io
import json
import struct
import tarfile

from kubeling.machinery.machine import architecture
from kubeling.machinery.setup_error import SetupError

PAUSE_IMAGE = "kubeling.local/pause:1"

_AMD64 = (
    "6a00 6a00 6a00 6a01"  # push a sigaction whose handler is SIG_IGN
    "b80d000000 bf11000000 4889e6 31d2 41ba08000000 0f05"  # rt_sigaction(SIGCHLD, rsp, 0, 8)
    "b822000000 0f05 ebf7"  # pause(), and again
)
_ARM64 = (
    "200080d2 ff7fbfa9 e07fbfa9"  # push a sigaction whose handler is SIG_IGN
    "200280d2 e1030091 020080d2 030180d2 c81080d2 010000d4"  # rt_sigaction(SIGCHLD, sp, 0, 8)
    "000080d2 010080d2 020080d2 030080d2 280980d2 010000d4 faffff17"  # ppoll(nothing), and again
)
_PROGRAMS = {"amd64": (62, _AMD64), "arm64": (183, _ARM64)}  # with ELF's number for the machine
_LOAD_ADDRESS, _HEADER_BYTES, _SEGMENT_BYTES = 0x400000, 64, 56


def pause_archive() -> bytes:
    """In the format of `docker save`."""
    layer = _tar({"pause": _executable()})
    config = {
        "architecture": architecture(),
        "os": "linux",
        "config": {"Entrypoint": ["/pause"], "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [PAUSE_IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {n: json.dumps(d).encode() for n, d in documents.items()})


def _executable() -> bytes:
    """An ELF header, one readable and executable segment, and the code."""
    if architecture() not in _PROGRAMS:
        raise SetupError("real containers need an amd64 or arm64 machine; use --runtime simulated")
    machine, text = _PROGRAMS[architecture()]
    code, start = bytes.fromhex(text), _HEADER_BYTES + _SEGMENT_BYTES
    layout = (_LOAD_ADDRESS + start, _HEADER_BYTES, 0, 0, _HEADER_BYTES, _SEGMENT_BYTES, 1)
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\x02\x01\x01", 2, machine, 1, *layout)
    size = start + len(code)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, _LOAD_ADDRESS, _LOAD_ADDRESS, size, size, 0x10000)
    return header + segment + code


def _tar(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
