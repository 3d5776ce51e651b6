"""What `kubeling up` is asked for, and how that fits with what its state directory remembers.

A bare `kubeling up` must bring back the cluster that was there. So a flag that is left out means
"as before", a flag that is given replaces what is remembered, and one that contradicts the stored
data, such as another `--runtime`, is refused before anything is changed.
"""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import host_node_name
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.clock import first_instant
from kubeling.daemon.state import remembered
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, EtcdFacts, RememberedConfig
from kubeling.machinery.addresses import parse_address
from kubeling.machinery.objects import dig
from kubeling.machinery.resources import SERVICE_CIDRS
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.issuer import Issuer
from kubeling.rules.ranges import Ranges
from kubeling.store import Store

_ASKED_FOR_NODES = "--nodes asks for that"


class UpOptions(Struct, frozen=True):
    """The flags of `kubeling up`, and the issuer that makes this start's certificates."""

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
    clock: str | None
    seed: int | None
    pretend: bool

    @property
    def unremembered_flags(self) -> dict[str, str]:
        """Those that were given of the flags that hold for one start only, with their text."""
        flags = {
            "--bind": None if self.address == "127.0.0.1" else self.address,
            "--disable": ",".join(self.disable) or None,
            "--seed": None if self.seed is None else str(self.seed),
            "--pretend": "" if self.pretend else None,
        }
        return {flag: text for flag, text in flags.items() if text is not None}

    @property
    def flag_for_simulation(self) -> str:
        """One that was given, and that only a simulated cluster can honour."""
        if self.clock == "virtual":
            return "--clock virtual"
        return "--seed" if self.seed is not None else "--pretend" if self.pretend else ""


class StartDecision(NamedTuple):
    """What one start is to run."""

    facts: ClusterFacts
    configuration: Configuration
    remarks: list[str]
    """What the user may not expect, for the message that tells that the cluster is ready."""
    resizes_nodes: bool
    """Whether Nodes that exist must be given the capacities of a changed configuration."""


def decide(
    options: UpOptions, given: RememberedConfig | None, known: ClusterFacts | None
) -> StartDecision:
    """Merges the flags, the `given` file of `--config`, and the `known` facts of earlier starts."""
    if known and known.joined:
        again = f"start it with {options.state.command('join')}, or use another --state-dir"
        raise SetupError(f"{options.state.path} holds a node of a cluster elsewhere; {again}")
    config = remembered.config_in_force(given, known)
    if config and not given and options.nodes is not None:
        config = remembered.without_kind(config, "SimulatedNodes")  # the flag is the newer wish
    configuration = replace(remembered.settings_of(config), pretend=options.pretend)
    if configuration.nodes:
        options = replace(options, nodes=simulated_nodes(options.nodes, configuration.nodes).count)
    runtime, why_simulated = _runtime(options, known, configuration)
    if options.flag_for_simulation and runtime != "simulated":
        fix = "leave it out, or use --runtime simulated"
        raise SetupError(f"{options.flag_for_simulation} is for simulated pods; {fix}")
    facts = replace(_facts(options, known, runtime), config=remembered.without_secrets(config))
    if configuration.commands and runtime != "simulated":
        raise SetupError("LocalCommands run beside simulated pods; use --runtime simulated")
    facts = replace(facts, virtual_time=_virtual_time(options, known))
    if facts.etcd and (facts.virtual_time is not None or options.seed is not None):
        why = "since other control planes may share it"
        raise SetupError(f"a cluster on etcd can have no virtual clock and no --seed, {why}")
    remarks = remembered.reminders(given, facts)
    if facts.virtual_time is not None:
        remarks.append("The clock is virtual: it stands still until `kubeling sim` moves it.")
    if why_simulated:
        remarks.append(f"Pods are simulated, and no container will run: {why_simulated}.")
    return StartDecision(facts, configuration, remarks, remembered.resizes_nodes(config, known))


async def with_service_range(
    configuration: Configuration, store: Store, facts: ClusterFacts
) -> Configuration:
    """Fills in the range of Services, if the configuration names none.

    A cluster keeps the range that it has had. A new one with real containers takes a range that
    no other cluster on this machine uses.
    """
    if configuration.cluster:
        return configuration
    stored = store.cache.table(SERVICE_CIDRS.qualified).get(("", "kubernetes"))
    services = dig(stored, "spec", "cidrs", default=[str(Ranges().services)])[0]
    if facts.runtime == "containerd" and not stored:
        from kubeling.network.host.bridge import services_beside_other_clusters

        services = str(await services_beside_other_clusters())
    if services == str(Ranges().services):
        return configuration
    from kubeling.network.settings import ClusterConfiguration, Networking

    return replace(configuration, cluster=ClusterConfiguration(Networking(service_subnet=services)))


def _facts(options: UpOptions, known: ClusterFacts | None, runtime: str) -> ClusterFacts:
    name = known.node_name if known else host_node_name()
    etcd = _etcd(options, known)
    if runtime == "simulated":
        if options.nodes is not None:
            count = options.nodes
        elif known:
            count = known.nodes
        else:
            count = 0 if options.join else 1  # a cluster that is joined has its nodes already
        return ClusterFacts("simulated", simulated_nodes(count).count, name, etcd=etcd)
    from kubeling.daemon.advice import why_no_containers

    if why := why_no_containers(_flag_for_root(options, etcd), is_new=known is None):
        raise SetupError(why)
    if options.nodes:
        raise SetupError("--nodes counts simulated nodes; leave it out, or use --runtime simulated")
    return ClusterFacts("containerd", 0, name, etcd=etcd)


def _runtime(
    options: UpOptions, known: ClusterFacts | None, configuration: Configuration
) -> tuple[str, str]:
    """The runtime to use and, if `auto` gave no real containers, the reason."""
    if known and options.runtime not in ("auto", known.runtime):
        raise SetupError(
            f"{options.state.path} holds a cluster with the {known.runtime} runtime; use another "
            f"--state-dir, or remove it with {options.state.command('down --delete')}"
        )
    if known:
        return known.runtime, ""
    if options.runtime != "auto":
        return options.runtime, ""
    if options.nodes is not None:
        return "simulated", _ASKED_FOR_NODES
    if options.flag_for_simulation:
        return "simulated", f"{options.flag_for_simulation} asks for that"
    if configuration.commands:
        return "simulated", "LocalCommands run only beside those"
    from kubeling.daemon.advice import why_simulated

    why = why_simulated(options.state, _flag_for_root(options, options.etcd))
    return "simulated" if why else "containerd", why


def _virtual_time(options: UpOptions, known: ClusterFacts | None) -> float | None:
    """A cluster keeps its kind of clock, since all its timestamps and deadlines are by that one."""
    if known is None:
        return first_instant(options.seed) if options.clock == "virtual" else None
    had = "real" if known.virtual_time is None else "virtual"
    if options.clock not in (None, had):
        raise SetupError(
            f"{options.state.path} holds a cluster on the {had} clock; use another --state-dir, "
            f"or remove it with {options.state.command('down --delete')}"
        )
    return known.virtual_time


def _flag_for_root(options: UpOptions, etcd: EtcdFacts | None) -> str:
    """One that is about other machines, which cannot reach the pods of a rootless node."""
    address = parse_address(options.address)
    return "--etcd" if etcd else "--bind" if address and not address.is_loopback else ""


def _etcd(options: UpOptions, known: ClusterFacts | None) -> EtcdFacts | None:
    before = known.etcd if known else None
    if options.etcd and known and not before:
        state = options.state
        raise SetupError(
            f"{state.path} keeps its cluster in SQLite; to move it, run "
            f"{state.command('backup FILE')} and then {state.command('restore FILE --etcd URL')}"
        )
    if options.join and not (options.etcd or before):
        raise SetupError("control planes share a cluster through etcd; give --etcd with --join")
    return options.etcd.following(before) if options.etcd else before
