"""Writes scripts that start Kubeling, in place of the programs in envtest's KUBEBUILDER_ASSETS."""

import shlex
import shutil
import sys
from pathlib import Path

from kubeling.assembly.node_groups import simulated_nodes
from kubeling.machinery.setup_error import SetupError

_HEAD = b"#!/bin/sh\n# A stand-in, written by `kubeling envtest`.\n"
# envtest asks for help first, to see which flags there are. It is not worth starting Python for.
_HELP = """[ "$1" = --help ] && { echo "Kubeling's stand-in for ${0##*/}"; exit; }\n"""


def write_stand_ins(
    folder: Path,
    *,
    controllers: bool,
    nodes: int,
    clock: str | None,
    seed: int | None,
    pretend: bool,
) -> None:
    """Writes the scripts. Raises SetupError rather than replace a real program."""
    if sys.platform == "win32":
        fix = "use `kubeling run -- go test ./...` with USE_EXISTING_CLUSTER=true"
        raise SetupError(f"the stand-ins are shell scripts, which Windows cannot run; {fix}")
    simulated_nodes(nodes)  # refuses a bad count here, and not at each start of a suite
    values = {"nodes": nodes, "clock": clock, "seed": seed}
    switches = {"controllers": controllers, "pretend": pretend}
    flags = [f"--kubeling-{name}={value}" for name, value in values.items() if value is not None]
    flags += [f"--kubeling-{name}" for name, is_on in switches.items() if is_on]
    programs = {
        folder / "etcd": ["kubeling.testing.etcd_stand_in"],
        folder / "kube-apiserver": ["kubeling.testing.apiserver_stand_in", *flags],
    }
    try:
        for path in programs:
            _check_replaceable(path)
        folder.mkdir(parents=True, exist_ok=True)
        for path, arguments in programs.items():
            command = shlex.join([sys.executable, "-P", "-m", *arguments])
            path.write_bytes(_HEAD + f'{_HELP}exec {command} "$@"\n'.encode())
            path.chmod(0o755)
        _link_kubectl(folder / "kubectl")
    except OSError as error:
        raise SetupError(f"cannot write to {folder} ({error.strerror}); choose another") from None


def _check_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_HEAD)) != _HEAD:
                raise SetupError(f"{path} is not Kubeling's, so it stays; choose another folder")


def _link_kubectl(link: Path) -> None:
    """Few suites use it, so it is no error if this machine has none."""
    if (kubectl := shutil.which("kubectl")) and not link.exists():
        link.unlink(missing_ok=True)  # it may lead to one that has gone
        link.symlink_to(Path(kubectl).absolute())
