"""Kubeling in memory, behind the flags with which envtest starts kube-apiserver.

A flag that would change what a suite tests, such as another authorization mode, is an error if it
cannot be honoured. Flags that Kubeling does not know only get a warning.

Upstream: the flags in cmd/kube-apiserver/app/options.
"""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from ipaddress import IPv4Network
from pathlib import Path

from msgspec.structs import replace

from kubeling.assembly import loops
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration, read_configuration
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.control.running import RunningCluster
from kubeling.control.snapshots import Recipe
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.authority import Authority
from kubeling.registry.admission.chain import default_plugins
from kubeling.system import signals
from kubeling.transport.client_certificates import ServerContext
from kubeling.transport.tls import server_context
from kubeling.web.offering import offer_simulation

_WITHOUT_EFFECT = (
    "--advertise-address",
    "--allow-privileged",
    "--etcd-servers",
    "--service-account-issuer",
    "--service-account-key-file",
    "--service-account-signing-key-file",
)
"""envtest always passes them, so they are not worth a warning."""
_log = logging.getLogger("kube-apiserver")


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("kube-apiserver", allow_abbrev=False)
    parser.add_argument("--bind-address", default="127.0.0.1")
    parser.add_argument("--secure-port", type=int, default=6443)
    parser.add_argument("--service-cluster-ip-range", type=_names, default=["10.0.0.0/24"])
    for flag in ("--cert-dir", "--client-ca-file", "--tls-cert-file", "--tls-private-key-file"):
        parser.add_argument(flag, type=Path)
    for flag in ("authorization-mode", "disable-admission-plugins", "enable-admission-plugins"):
        parser.add_argument(f"--{flag}", type=_names, action="extend", default=[])
    parser.add_argument("--audit-policy-file", type=Path)
    parser.add_argument("--audit-log-path", type=Path)
    parser.add_argument("--audit-log-maxsize", type=int, default=0)
    parser.add_argument("--audit-log-maxbackup", type=int, default=0)
    for flag in (
        "admission-control-config-file",
        "authentication-config",
        "encryption-provider-config",
    ):
        parser.add_argument(f"--{flag}", type=Path, action="append", dest="settings", default=[])
    for flag in _WITHOUT_EFFECT:
        parser.add_argument(flag, nargs="?")
    parser.add_argument("--kubeling-controllers", action="store_true")
    parser.add_argument("--kubeling-nodes", type=int, default=0)
    parser.add_argument("--kubeling-clock", choices=["real", "virtual"])
    parser.add_argument("--kubeling-seed", type=int)
    parser.add_argument("--kubeling-pretend", action="store_true")
    flags, unknown = parser.parse_known_args(arguments)
    if unknown:
        _log.warning("Kubeling does not have these flags, and goes on: %s", " ".join(unknown))
    if other := set(flags.authorization_mode) - {"Node", "RBAC"}:
        raise SetupError(f"Kubeling authorizes by Node and RBAC, not by {min(other)}")
    if not flags.cert_dir and not (flags.tls_cert_file and flags.tls_private_key_file):
        raise SetupError("give --cert-dir, or --tls-cert-file and --tls-private-key-file")
    return flags


class _GivenEndpoint(ApiEndpoint):
    """Serves with the certificate that envtest has made, and trusts envtest's clients."""

    def __init__(self, flags: argparse.Namespace) -> None:
        certificate = flags.tls_cert_file or flags.cert_dir / "apiserver.crt"
        key = flags.tls_private_key_file or flags.cert_dir / "apiserver.key"
        self._identity = b"\n".join(path.read_bytes() for path in (certificate, key))
        self._clients = flags.client_ca_file.read_bytes() if flags.client_ca_file else b""
        super().__init__(flags.bind_address, flags.secure_port)

    def tls(self, authority: Authority, cluster_ip: str) -> ServerContext:
        return server_context(self._identity, authority.credential.certificate + self._clients)


def _configuration(flags: argparse.Namespace) -> Configuration:
    """As in kube-apiserver, auditing takes both a Policy and a path."""
    if not (flags.audit_policy_file and flags.audit_log_path):
        return read_configuration(flags.settings)
    size, kept = f"{flags.audit_log_maxsize or 100}Mi", flags.audit_log_maxbackup
    log = {"apiVersion": "kubeling.io/v1", "kind": "AuditLog", "maxSize": size, "maxBackups": kept}
    return read_configuration([*flags.settings, flags.audit_policy_file, log])


def _assemble(flags: argparse.Namespace, endpoint: ApiEndpoint) -> RunningCluster:
    try:
        service_range = IPv4Network(flags.service_cluster_ip_range[0], strict=False)
    except (ValueError, IndexError):
        raise SetupError("--service-cluster-ip-range must begin with an IPv4 range") from None
    off = () if flags.kubeling_controllers else ("controllers", "scheduler")
    nodes, plugins = simulated_nodes(flags.kubeling_nodes), tuple(flags.disable_admission_plugins)
    recipe = Recipe(
        nodes,
        DisabledComponents.without(off),
        replace(_configuration(flags), pretend=flags.kubeling_pretend),
        plugins,
        virtual=flags.kubeling_clock == "virtual",
        seed=flags.kubeling_seed,
    )
    addresses = endpoint.addresses(service_range)
    assembly = recipe.assemble(recipe.empty_cluster_state(), addresses, flags.audit_log_path)
    known = {plugin.name for plugin in default_plugins(assembly.registry)}
    if missing := set(flags.enable_admission_plugins) - known:
        raise SetupError(f"Kubeling has no admission plugin {min(missing)}")
    return RunningCluster(recipe, assembly, endpoint)


async def _serve(flags: argparse.Namespace) -> None:
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    signals.handle(loop, (signal.SIGINT, signal.SIGTERM), lambda _: stop.set())
    endpoint = _GivenEndpoint(flags)
    cluster = _assemble(flags, endpoint)
    assembly = cluster.assembly
    offer_simulation(assembly.server, lambda: cluster)
    try:
        await assembly.start(endpoint)
        await stop.wait()
    finally:
        await assembly.stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    try:
        loops.run(_serve(_parse(sys.argv[1:])))
    except (SetupError, OSError) as error:
        sys.exit(f"kube-apiserver: {error}")
