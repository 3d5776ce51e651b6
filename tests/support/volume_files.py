"""A directory with all that is hard to copy, and a way to compare two."""

import hashlib
import os
import stat

SPARSE_BYTES = 9 << 30
"""More than the size field of a plain tar header can hold."""


def fill_with_odd_files(top):
    (deep := top.joinpath(*["d" * 60] * 5)).mkdir(parents=True)
    (deep / "far").write_text("far")
    for name in (
        b"\xff\xfe",
        "ünï\n 7 path=x".encode(),
        b"-rf",
        b"n" * 255,
        b"a\\b",
        b"...",
    ):
        (top / os.fsdecode(name)).write_bytes(name)
    (top / "empty").touch()
    (top / "random").write_bytes(os.urandom(3 << 19))
    os.link(deep / "far", top / "hard")
    for name, target in (("out", "/etc"), ("up", "../../x/"), ("odd", os.fsdecode(b"\xff" * 200))):
        os.symlink(target, top / name)
    os.link(top / "out", top / "out-too", follow_symlinks=False)
    with (top / "sparse").open("wb") as file:
        for place in (4096, 5 << 30):
            file.seek(place)
            file.write(b"island")
        file.truncate(SPARSE_BYTES)
    with (top / "hole").open("wb") as file:
        file.truncate(1 << 20)
    os.mkfifo(top / "fifo")
    os.mknod(top / "whiteout", stat.S_IFCHR | 0o600, os.makedev(0, 0))
    os.mknod(top / "socket", stat.S_IFSOCK | 0o600)
    for path, owner, mode in (
        (top, (999, 77), 0o2770),
        (deep, (5, 6), 0o500),
        (top / "random", (3_000_000_000, 999), 0o6755),
        (top / "empty", (1, 1), 0),
        (top / "fifo", (2, 2), 0o646),
    ):
        os.chown(path, *owner)
        os.chmod(path, mode)
    os.lchown(top / "up", 7, 8)
    os.setxattr(top / "random", "user.a=b", b"\0\xff\n")
    os.utime(top / "empty", ns=(0, -1_500_000_001))


def described(top):
    """By path, all that a backup keeps. It does not keep sockets."""
    first_names, found = {}, {}
    for path in sorted([top, *top.rglob("*")]):
        status, name = path.lstat(), str(path.relative_to(top))
        if not stat.S_ISSOCK(status.st_mode):
            found[name] = {
                "mode": stat.filemode(status.st_mode),
                "owner": (status.st_uid, status.st_gid),
                "time": status.st_mtime_ns,
                "first name": first_names.setdefault(status.st_ino, name),
                "content": _content(path, status),
                "attributes": {
                    each: os.getxattr(path, each)
                    for each in os.listxattr(path, follow_symlinks=False)
                },
            }
    return found


def _content(path, status):
    if path.is_symlink():
        return os.readlink(path)
    if not path.is_file():
        return status.st_rdev
    with path.open("rb") as file:
        if status.st_size < SPARSE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        islands = [os.pread(file.fileno(), 20, place) for place in (4090, (5 << 30) - 6)]
        return status.st_size, status.st_blocks < 1000, islands
