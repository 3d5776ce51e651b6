"""Finds the machine's CNI plugins, and a version of their protocol that they all speak.

A plugin refuses a configuration whose `cniVersion` it does not know, and only when the first pod
starts. The plugins before 1.0, which Ubuntu 22.04 has, stop at 0.4.0. So they are asked beforehand.

Upstream: none; the installer of a cluster's network writes its CNI configuration.
"""

import json
import subprocess
from functools import cache
from pathlib import Path

from kubeling.machinery.setup_error import SetupError

_FOLDERS = ("/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni")
_PLUGINS = ("bridge", "host-local", "loopback", "tuning")
_VERSIONS = ("1.0.0", "0.4.0", "0.3.1")
"""Those in which Kubeling's configuration can be written, and that containerd 1.6 reads."""
_PATIENCE_SECONDS = 60


def cni_folder() -> Path | None:
    """The first of the usual folders that has all the CNI plugins that Kubeling needs."""
    folders = map(Path, _FOLDERS)
    return next((f for f in folders if all((f / name).exists() for name in _PLUGINS)), None)


def cni_version() -> str:
    """The newest version that will do. Raises SetupError if there is none."""
    if (folder := cni_folder()) is None:
        raise SetupError(f"none of {', '.join(_FOLDERS)} has the CNI plugins")
    spoken = [_versions_of(folder / name) for name in _PLUGINS]
    for version in _VERSIONS:
        if all(version in each for each in spoken):
            return version
    raise SetupError(f"those in {folder} share none of the versions {', '.join(_VERSIONS)}")


@cache
def _versions_of(plugin: Path) -> list[str]:
    try:
        reply = subprocess.run(
            [plugin],
            input=json.dumps({"cniVersion": _VERSIONS[0]}).encode(),
            env={"CNI_COMMAND": "VERSION"},
            capture_output=True,
            check=True,
            timeout=_PATIENCE_SECONDS,
        )
        return list(json.loads(reply.stdout)["supportedVersions"])
    except OSError as error:
        raise SetupError(f"{plugin} does not run: {error.strerror}") from None
    except (subprocess.SubprocessError, ValueError, LookupError, TypeError):
        raise SetupError(f"{plugin} does not say which versions it speaks") from None
