"""Says in plain words what a rootless node cannot do for a pod.

Without this, the pod's status would show the error of some system call, deep inside runc.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.pods import all_containers
from kubeling.system import user_namespace
from kubeling.transport.rpc import RpcError


def check_pod(spec: Object) -> None:
    """Raises SetupError. On root's node, every pod passes."""
    if not user_namespace.entered():
        return
    if spec.get("hostPID"):
        raise SetupError("hostPID needs a cluster that root has started")
    for kind, number in _ids(spec):
        if number >= (count := _count_of(kind)):
            fix = f"choose a lower one, or give yourself more in /etc/sub{kind}"
            raise SetupError(f"a rootless node has no {kind} {number}, only {count} IDs; {fix}")


@contextlib.contextmanager
def explaining_pull(image: str) -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        if user_namespace.entered() and image.startswith(("localhost:", "127.")):
            fix = "use the machine's other address, or `kubeling images load`"
            raise SetupError(f"{error} (a rootless node has its own loopback; {fix})") from None
        raise


def _ids(spec: Object) -> Iterator[tuple[str, int]]:
    for context in (each.get("securityContext", EMPTY) for each in (spec, *all_containers(spec))):
        yield "uid", context.get("runAsUser", 0)
        yield "gid", context.get("runAsGroup", 0)
        yield "gid", context.get("fsGroup", 0)
        yield from (("gid", each) for each in context.get("supplementalGroups", ()))


def _count_of(kind: str) -> int:
    """rootlesskit maps the IDs from 0 on, without a gap."""
    return sum(map(int, Path(f"/proc/self/{kind}_map").read_text().split()[2::3]))
