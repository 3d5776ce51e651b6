"""How `kubeling sim` finds its cluster, and calls the simulation's API there."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import click

from kubeling.assembly.private_files import write_private
from kubeling.cli.state_choice import choose_state
from kubeling.client.kubeconfig import read_kubeconfig
from kubeling.daemon.admin_client import AdminClient, admin_client
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.simulation import SIMULATION_PATH


class SimulationClient(NamedTuple):
    client: AdminClient

    @classmethod
    def find(cls, kubeconfig: Path | None, state_dir: Path | None) -> Self:
        """A flag comes first, then `$KUBECONFIG`, and last the usual state directory.

        So it is the cluster that kubectl sees. A `$KUBECONFIG` that leads nowhere, as that of a
        fork which has ended, is an error: the next best cluster may be one that matters.
        """
        if kubeconfig and state_dir:
            raise click.UsageError("Give --kubeconfig or --state-dir, not both.")
        if not (kubeconfig or state_dir) and (listed := os.environ.get("KUBECONFIG")):
            if os.pathsep in listed.strip(os.pathsep):
                raise SetupError("$KUBECONFIG names several files; choose one with --kubeconfig")
            kubeconfig = Path(listed.strip(os.pathsep))
        if kubeconfig:
            return cls(AdminClient(read_kubeconfig(kubeconfig)))
        return cls(admin_client(choose_state(click.get_current_context(), None, state_dir)))

    @property
    def namespace(self) -> str:
        return self.client.config.namespace

    def state(self) -> Object:
        return self._read(*self.client.get(SIMULATION_PATH))

    def perform(self, operation: str, /, **arguments: object) -> Object:
        """Returns the whole reply. Arguments that are None are left out."""
        path = f"{SIMULATION_PATH}/{operation}"
        return self._read(*self.client.post(path, filled({}, **arguments)))

    def result_of(self, operation: str, /, **arguments: object) -> Any:
        return self.perform(operation, **arguments)["result"]

    def at_port(self, port: int) -> "SimulationClient":
        """For a fork or a parent, which is on the same machine and takes the same credentials."""
        parts = urlsplit(self.client.config.url)
        host = parts.netloc.rpartition(":")[0] if parts.port else parts.netloc
        return SimulationClient(AdminClient(self.client.config.at(f"https://{host}:{port}")))

    def write_kubeconfig(self, folder: Path) -> Path:
        """Writes it into a fork's folder, so that it goes when the fork does.

        The folder is of no use if the cluster runs elsewhere, or as another user. And a server
        must not be able to have credentials written wherever it likes.
        """
        temporary = Path(tempfile.gettempdir())
        is_ours = folder.parent == temporary and folder.name.startswith("kubeling-")
        if not (is_ours and os.access(folder, os.W_OK) and _has_only_audit_logs(folder)):
            folder = Path(tempfile.mkdtemp(prefix="kubeling-"))
        write_private(folder / "kubeconfig", self.client.config.as_text(self.namespace).encode())
        return folder / "kubeconfig"

    def _read(self, code: int, body: bytes) -> Object:
        if code == 404 and b'"Status"' not in body:  # Kubernetes says nothing of unknown paths
            url = self.client.config.url
            raise SetupError(f"{url} is no simulated Kubeling; choose another cluster")
        return self.client.read(code, body)


def _has_only_audit_logs(folder: Path) -> bool:
    return all(each.match("audit*.log") for each in folder.iterdir())
