"""The backup file: a line of JSON that gives the format and a checksum, and then gzipped lines.

The first of those holds the keys and the settings, and each of the others one object.
"""

import gzip
import hashlib
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from kubeling.cluster.private_files import write_private
from kubeling.cluster.state_dir import Facts
from kubeling.model.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.store.snapshots import Entry, Snapshot

FORMAT_VERSION = 1


class Backup(NamedTuple):
    keys: Keys
    facts: Facts
    snapshot: Snapshot


class _Cover(msgspec.Struct):
    kind: Literal["KubelingBackup"]
    format_version: int
    sha256: str = ""


class _Head(msgspec.Struct):
    keys: str
    facts: Facts
    revision: int


_LINE = msgspec.json.Decoder(tuple[str, tuple[str, str], msgspec.Raw, int])


def write_backup(path: Path, backup: Backup) -> None:
    head = _Head(backup.keys.pem.decode(), backup.facts, backup.snapshot.revision)
    entries = ((e.table, e.key, msgspec.Raw(e.body), e.revision) for e in backup.snapshot.entries)
    contents = gzip.compress(msgspec.json.Encoder().encode_lines([head, *entries]), 3)
    cover = _Cover("KubelingBackup", FORMAT_VERSION, hashlib.sha256(contents).hexdigest())
    try:
        write_private(path, msgspec.json.encode(cover) + b"\n" + contents)
    except OSError as error:
        raise SetupError(f"cannot write {path} ({error.strerror}); choose another file") from None


def read_backup(path: Path) -> Backup:
    first, _, contents = path.read_bytes().partition(b"\n")
    try:
        cover = msgspec.json.decode(first, type=_Cover)
    except ValueError:
        raise _refusal(path, "is not a Kubeling backup, or is damaged") from None
    if cover.format_version != FORMAT_VERSION:
        raise SetupError(
            f"{path} has format version {cover.format_version}, but this Kubeling reads up to "
            f"{FORMAT_VERSION}; upgrade Kubeling to restore it"
        )
    if hashlib.sha256(contents).hexdigest() != cover.sha256:
        raise _refusal(path, "is damaged: it fails its checksum")
    try:
        head_line, *lines = gzip.decompress(contents).splitlines()
        head = msgspec.json.decode(head_line, type=_Head)
        entries = [Entry(t, key, bytes(body), n) for t, key, body, n in map(_LINE.decode, lines)]
        return Backup(
            Keys.from_pem(head.keys.encode()), head.facts, Snapshot(head.revision, entries)
        )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise _refusal(path, f"is damaged ({error})") from None


def _refusal(path: Path, why: str) -> SetupError:
    return SetupError(f"{path} {why}; nothing was changed, so restore another copy")
