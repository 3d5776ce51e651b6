"""Puts a state directory's cluster into kubeconfig files, and takes it out when it is deleted.

The file may be the user's own, and other clusters may be writing it at the same moment. This module
does the reading, locking and writing, and `shared_kubeconfig` does the editing.

Upstream: `ModifyConfig`, in staging/src/k8s.io/client-go/tools/clientcmd/config.go.
"""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from kubeling.assembly.kubeconfig import administrators_kubeconfig, write_kubeconfig
from kubeling.assembly.private_files import make_folders_for, write_private
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.authority import Authority
from kubeling.system import sudo
from kubeling.system.locks import folder_lock
from kubeling.system.user_folders import access_to

_log = logging.getLogger(__name__)


def add_to_kubeconfig(
    state: StateDir, path: Path, url: str, authority: Authority, *, select: bool = True
) -> None:
    """Writes the cluster's entry. `select` also makes it the file's current context.

    The entries that earlier starts put in other files are brought up to date as well.
    """
    with state.changing_inventory() as inventory:
        if not _is_default(state, path):
            inventory.kubeconfigs.add(str(path))
            if user := sudo.caller():
                inventory.kubeconfig_users[str(path)] = user
        elif path.exists() and "kubeconfig" not in inventory.made:
            inventory.kubeconfig_found = inventory.kubeconfig_found or path.read_bytes()
    try:
        _write_entry(state, path, url, authority, select=select)
    except ValueError:
        why = "is not a kubeconfig and was left as it is; choose another --kubeconfig"
        raise SetupError(f"{path} {why}") from None
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not (is_full and path.exists() and url.encode() in path.read_bytes()):
            fix = "make room" if is_full else "choose another --kubeconfig"
            raise SetupError(f"cannot write {path} ({error.strerror}); {fix}") from None
        # Only a cluster that runs can be told to delete what fills the disk.
        _log.warning("%s keeps its earlier certificate, since the disk is full", path)
    for other in _files(state) - {path}:
        with contextlib.suppress(OSError, ValueError):  # nobody has asked for that file this time
            _write_entry(state, other, url, authority, select=False)


def remove_from_kubeconfigs(state: StateDir) -> list[str]:
    """Returns a remark for each file in which the cluster's entry may have stayed."""
    authority, remarks = None, []
    with contextlib.suppress(SetupError, OSError):
        authority = state.read_keys().authority
    for path in sorted(_files(state)):
        try:
            _remove_entry(state, path, authority)
        except (FileNotFoundError, IsADirectoryError, ValueError):
            pass  # what is no kubeconfig has no entry
        except OSError as error:
            remarks.append(f"its entry stays in {path} ({error.strerror})")
    return remarks


def _write_entry(
    state: StateDir, path: Path, url: str, authority: Authority, *, select: bool
) -> None:
    """Unless the cluster is to be selected, an entry that the user has removed stays away."""
    if select and not os.path.exists(path) and _has_made(state, path):
        write_kubeconfig(path, url, authority)  # the usual first start needs no YAML
        return
    from kubeling.daemon.state import shared_kubeconfig as shared
    from kubeling.machinery.encoding.yaml_text import write_yaml

    owner = shared.Owner(state.path.resolve(), authority, _has_made(state, path))
    user = _user_of(state, path)
    with _locked(path, user, creating=select) as text:
        config = shared.parse_kubeconfig(text)
        if select or shared.name_in(config, owner):
            alone = shared.parse_kubeconfig(administrators_kubeconfig(url, authority).encode())
            config = shared.with_entry(config, alone, owner, select=select)
            write_private(path, write_yaml(config).encode(), user)


def _remove_entry(state: StateDir, path: Path, authority: Authority | None) -> None:
    from kubeling.daemon.state import shared_kubeconfig as shared
    from kubeling.machinery.encoding.yaml_text import write_yaml

    owner = shared.Owner(state.path.resolve(), authority, _has_made(state, path))
    found = state.inventory().kubeconfig_found if _is_default(state, path) else None
    user = _user_of(state, path)
    with _locked(path, user, creating=False) as text:
        config = shared.parse_kubeconfig(text)
        if (name := shared.name_in(config, owner)) is None:
            return
        rest = shared.without_entry(config, name)
        if owner.made_the_file and not shared.has_entries(rest):
            path.unlink()
        elif found is not None and shared.says_the_same(found, rest):
            write_private(path, found, user)
        else:
            write_private(path, write_yaml(rest).encode(), user)


@contextlib.contextmanager
def _locked(path: Path, user: int | None, *, creating: bool) -> Iterator[bytes]:
    """Gives the file's text, which is empty if there is no file, and keeps other Kubelings out."""
    with access_to(path, user) as (file, rights), contextlib.ExitStack() as lock:
        with rights():
            if creating:
                make_folders_for(file)
            lock.enter_context(folder_lock(file.parent))
            text = file.read_bytes() if file.exists() else b""
        yield text


def _user_of(state: StateDir, path: Path) -> int | None:
    """The user on whose behalf root works on the file, if it does."""
    recorded = state.inventory().kubeconfig_users.get(str(path))
    return (recorded or sudo.caller()) if sudo.is_root() else None


def _files(state: StateDir) -> set[Path]:
    """Those that may have the cluster's entry."""
    return {state.kubeconfig, *map(Path, state.inventory().kubeconfigs)}


def _is_default(state: StateDir, path: Path) -> bool:
    return path.resolve() == state.path.resolve() / state.kubeconfig.name


def _has_made(state: StateDir, path: Path) -> bool:
    return _is_default(state, path) and "kubeconfig" in state.inventory().made
