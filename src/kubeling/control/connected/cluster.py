"""A test's stay on a cluster elsewhere: how it begins, takes calls, and ends.

It is to `Cluster.connect` what `RunningCluster` is to `Cluster`. Only the `ObjectOperations` and a
diagnosis can be done here, so any other operation, also one that is added later, needs simulation.
"""

import math
import secrets
from pathlib import Path
from typing import Any, NoReturn, cast

from kubeling.assembly.private_files import write_private
from kubeling.client.kubeconfig import Kubeconfig
from kubeling.client.user_client import UserClient
from kubeling.control.connected.remote_api import RemoteApi
from kubeling.control.connected.removal import Removal
from kubeling.control.needs_simulation import NeedsSimulation
from kubeling.control.operations import ObjectOperations, Operations
from kubeling.control.running import Operation, P, T
from kubeling.machinery.errors import ApiError, Forbidden
from kubeling.machinery.resources import NODES
from kubeling.machinery.setup_error import SetupError


class ConnectedCluster:
    """Its methods must all be awaited on one event loop. Await `stop` even if `start` fails."""

    def __init__(self, kubeconfig: Kubeconfig, cleanup_timeout: float) -> None:
        if not 0 <= cleanup_timeout < math.inf:
            raise SetupError(f"cannot wait for {cleanup_timeout} seconds; choose from 0 up")
        self.namespace = f"kubeling-{secrets.token_hex(5)}"
        self._kubeconfig = kubeconfig
        self._api = RemoteApi(UserClient(kubeconfig), self.namespace, cleanup_timeout)
        self._operations = ObjectOperations(self._api)
        self._removal = Removal(self._api, cleanup_timeout)

    async def start(self, kubeconfig: Path, nodes: int) -> None:
        """Makes the test's namespace, and writes a kubeconfig for it to the given path."""
        url = self._kubeconfig.url
        try:
            await self._api.named("namespaces")  # fails before there is anything to remove
            await self._require_nodes(nodes)
            await self._api.until_usable([await self._api.belongings.make_namespace()])
        except ApiError as error:
            raise SetupError(f"cannot make a namespace for the test at {url}: {error}") from None
        except (ValueError, LookupError):
            raise SetupError(f"{url} does not answer as Kubernetes does") from None
        write_private(kubeconfig, self._kubeconfig.as_text(self.namespace).encode())

    async def perform(self, operation: Operation[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        if cast(Any, operation) is Operations.diagnose:
            from kubeling.control.connected.diagnosis import diagnose

            return cast(T, await diagnose(self._api))
        if operation not in vars(ObjectOperations).values():
            raise NeedsSimulation.because_of(f"{operation.__name__}()")
        return await operation(cast(Operations, self._operations), *args, **options)

    async def snapshot(self) -> NoReturn:
        raise NeedsSimulation.because_of("fork()")

    async def stop(self) -> None:
        """Removes what the test has made. The cluster itself runs on."""
        try:
            await self._removal.run()
        finally:
            await self._api.client.close()

    def leftovers(self) -> str:
        """After `stop`, a message about what could not be removed, if there is any."""
        lines = self._removal.leftovers
        heading = f"a test has left these on the cluster at {self._kubeconfig.url}:"
        return "\n  ".join([heading, *lines]) if lines else ""

    async def _require_nodes(self, wanted: int) -> None:
        if not wanted:
            return
        try:
            found = len(await self._api.client.list(NODES))
        except Forbidden:
            raise NeedsSimulation(
                f"nodes={wanted} is asked for, and you may not list them"
            ) from None
        if found < wanted:
            raise NeedsSimulation(f"nodes={wanted} is asked for, and this cluster has {found}")
