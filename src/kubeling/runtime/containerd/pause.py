"""The sandbox image, built here so that a first pod needs no registry.

A pod's containers share namespaces, which must last while those containers come and go. So each pod
has one more process, which does nothing but stay in them. If the containers share a PID namespace,
that process is its PID 1, and inherits the orphans. It ignores SIGCHLD, which makes the kernel reap
them, and then sleeps for ever.

That takes two system calls, so the program is a few dozen bytes of machine code behind an ELF
header, and needs neither a compiler nor a C library.

Upstream: build/pause/linux/pause.c, which is the image `registry.k8s.io/pause`.
Differs: that one has signal handlers, to reap and to exit. This one has none, and containerd ends
it with SIGKILL.
"""

import hashlib
import io
import json
import struct
import tarfile

from kubeling.machinery.machine import architecture
from kubeling.machinery.setup_error import SetupError

PAUSE_IMAGE = "kubeling.local/pause:1"

# The code was written for Kubeling, and these listings are its only source. To check one, put the
# bytes in a file for `objdump -D -b binary -m i386:x86-64 -M intel`, or for `-m aarch64`. The
# numbers of the system calls are those of Linux's asm/unistd.h on each architecture.
#
# Both first build the kernel's `struct sigaction` on the stack: four words, of which the lowest is
# the handler SIG_IGN, which is 1, and the flags, restorer and mask are 0.
#
#   6a00 (3 times)  push 0
#   6a01            push 1          SIG_IGN
#   b80d000000      mov eax, 13     rt_sigaction(
#   bf11000000      mov edi, 17         SIGCHLD,
#   4889e6          mov rsi, rsp        the struct,
#   31d2            xor edx, edx        NULL for the old one,
#   41ba08000000    mov r10d, 8         the size of the mask)
#   0f05            syscall
#   b822000000      mov eax, 34     pause()
#   0f05            syscall
#   ebf7            jmp -9          back to `mov eax, 34`
_AMD64 = (
    "6a00 6a00 6a00 6a01"  # the struct
    "b80d000000 bf11000000 4889e6 31d2 41ba08000000 0f05"  # rt_sigaction
    "b822000000 0f05 ebf7"  # pause, for ever
)
# arm64 has no `pause`, but a `ppoll` of no files and with no time limit does the same.
#
#   200080d2  mov x0, #1                  SIG_IGN
#   ff7fbfa9  stp xzr, xzr, [sp, #-16]!
#   e07fbfa9  stp x0, xzr, [sp, #-16]!
#   200280d2  mov x0, #17                 SIGCHLD
#   e1030091  mov x1, sp                  the struct
#   020080d2  mov x2, #0                  NULL for the old one
#   030180d2  mov x3, #8                  the size of the mask
#   c81080d2  mov x8, #134                rt_sigaction
#   010000d4  svc #0
#   000080d2  mov x0, #0                  no files
#   010080d2  mov x1, #0                  and their count
#   020080d2  mov x2, #0                  no time limit
#   030080d2  mov x3, #0                  no signal mask
#   280980d2  mov x8, #73                 ppoll
#   010000d4  svc #0
#   faffff17  b #-24                      back to `mov x0, #0`
_ARM64 = (
    "200080d2 ff7fbfa9 e07fbfa9"  # the struct
    "200280d2 e1030091 020080d2 030180d2 c81080d2 010000d4"  # rt_sigaction
    "000080d2 010080d2 020080d2 030080d2 280980d2 010000d4 faffff17"  # ppoll, for ever
)
_PROGRAMS = {"amd64": (62, _AMD64), "arm64": (183, _ARM64)}  # with ELF's number for the machine
_LOAD_ADDRESS, _HEADER_BYTES, _SEGMENT_BYTES = 0x400000, 64, 56


def pause_archive() -> bytes:
    """The image, in the format of `docker save`."""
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
    # Elf64_Ehdr, of elf(5). After the magic come the type 2 (executable), the machine and the
    # version 1; the entry point; where the segment and section tables are; flags; the sizes of this
    # header and of one segment entry; and the number of segments.
    layout = (_LOAD_ADDRESS + start, _HEADER_BYTES, 0, 0, _HEADER_BYTES, _SEGMENT_BYTES, 1)
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\x02\x01\x01", 2, machine, 1, *layout)
    size = start + len(code)
    # Elf64_Phdr: the type 1 (load), the flags 5 (read and execute), the offset in the file, the
    # address twice, the size in the file and in memory, and the alignment.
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
