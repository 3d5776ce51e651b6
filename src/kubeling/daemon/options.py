"""What `kubeling up` is asked for, and how that fits with what its state directory remembers."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import host_node_name
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.daemon.state.directory import EtcdFacts, Facts, RememberedConfig, StateDir
from kubeling.daemon.state.remembered import (
    config_in_force,
    reminders,
    resizes_nodes,
    settings_of,
    without_kind,
)
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.issuer import Issuer
from kubeling.runtime.containerd.host import obstacle

_ASKED_FOR_NODES = "--nodes asks for that, and `kubeling up --runtime containerd` for real ones"


class Options(Struct, frozen=True):
    state: StateDir
    issuer: Issuer
    kubeconfig: Path | None
    address: str
    port: int
    runtime: str
    nodes: int | None
    disable: tuple[str, ...]
    config: Path | None
    etcd: EtcdFacts | None
    join: str | None
    new_keys: bool

    @property
    def unremembered_flags(self) -> dict[str, str]:
        """Those that change what the cluster does or who reaches it, if they were given."""
        address = "" if self.address == "127.0.0.1" else self.address
        return {"--bind": address, "--disable": ",".join(self.disable)}


class StartDecision(NamedTuple):
    facts: Facts
    configuration: Configuration
    remarks: list[str]
    """What the user may not expect, for the message that tells that the cluster is ready."""
    resizes_nodes: bool


def decide(options: Options, given: RememberedConfig | None, known: Facts | None) -> StartDecision:
    """`given` is what the file of `--config` holds."""
    if known and known.joined:
        again = f"start it with {options.state.command('join')}, or use another --state-dir"
        raise SetupError(f"{options.state.path} holds a node of a cluster elsewhere; {again}")
    config = config_in_force(given, known)
    if config and not given and options.nodes is not None:
        config = without_kind(config, "SimulatedNodes")  # the flag is the newer wish
    configuration = settings_of(config)
    if configuration.nodes:
        options = replace(options, nodes=simulated_nodes(options.nodes, configuration.nodes).count)
    facts, why_simulated = _facts(options, known)
    if configuration.commands and facts.runtime != "simulated":
        raise SetupError("LocalCommands run beside simulated pods; use --runtime simulated")
    facts = replace(facts, config=config)
    remarks = reminders(given, facts)
    if why_simulated:
        remarks.append(f"Pods are simulated, and no container will run: {why_simulated}.")
    return StartDecision(facts, configuration, remarks, resizes_nodes(config, known))


def _facts(options: Options, known: Facts | None) -> tuple[Facts, str]:
    """Also returns why `auto` gave no real containers, if it did not."""
    runtime, remark = _runtime(options, known)
    name, etcd = known.node_name if known else host_node_name(), _etcd(options, known)
    if runtime == "simulated":
        usual = known.nodes if known else 0 if options.join else 1
        nodes = simulated_nodes(usual if options.nodes is None else options.nodes)
        return Facts("simulated", nodes.count, name, etcd=etcd), remark
    if why := obstacle():
        raise SetupError(why)
    if options.nodes:
        raise SetupError("--nodes counts simulated nodes; leave it out, or use --runtime simulated")
    return Facts("containerd", 0, name, etcd=etcd), ""


def _runtime(options: Options, known: Facts | None) -> tuple[str, str]:
    if known and options.runtime not in ("auto", known.runtime):
        raise SetupError(
            f"{options.state.path} holds a cluster with the {known.runtime} runtime; use another "
            f"--state-dir, or remove it with {options.state.command('down --delete')}"
        )
    if known or options.runtime != "auto":
        return known.runtime if known else options.runtime, ""
    remark = _ASKED_FOR_NODES if options.nodes is not None else obstacle() or ""
    return "simulated" if remark else "containerd", remark


def _etcd(options: Options, known: Facts | None) -> EtcdFacts | None:
    remembered = known.etcd if known else None
    if options.etcd and known and not remembered:
        state = options.state
        raise SetupError(
            f"{state.path} keeps its cluster in SQLite; to move it, run "
            f"{state.command('backup FILE')} and then {state.command('restore FILE --etcd URL')}"
        )
    if options.join and not (options.etcd or remembered):
        raise SetupError("control planes share a cluster through etcd; give --etcd with --join")
    return options.etcd.following(remembered) if options.etcd else remembered
