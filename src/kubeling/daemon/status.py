"""`kubeling status`: what runs in a state directory, and what is wrong with it.

A process that holds the lock may still be of no use. So this also asks `/readyz` for failed checks,
looks at this machine's Node, and checks that containerd runs.
"""

import re
from typing import NamedTuple

from kubeling.assembly import loops
from kubeling.daemon.admin_client import AdminClient, admin_client
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.node_health import ready_condition
from kubeling.rules.simulation import SIMULATION_PATH

_FAILED_CHECK = re.compile(r"^\[-\](\S+) failed", re.MULTILINE)


class Status(NamedTuple):
    lines: dict[str, str]
    """What to print, by label."""
    faults: list[str]
    """Each names a cause for which the cluster cannot do its work."""
    pretended: list[str]
    """What `--pretend` has done in place of simulated programs."""


def status_of(state: StateDir) -> Status:
    """Raises SetupError if no cluster is running there."""
    holder, facts = state.running(), state.facts()
    lines = {
        "state": "running",
        "server": holder.url,
        "runtime": facts.runtime if facts else "unknown",
        "kubeconfig": holder.kubeconfig,
        "data": ",".join(facts.etcd.urls) if facts and facts.etcd else str(state.path),
    }
    if facts and facts.joined:
        del lines["kubeconfig"]
    if holder.stopping:
        lines["state"] = f"stopping (process {holder.pid})"
        return Status(lines, [holder.progress or "the cluster is stopping"], [])
    status = Status(lines, [], [])
    if facts and facts.joined:
        from kubeling.daemon.joining.queries import node_lines

        more, node = loops.run(node_lines(state, facts.node_name, facts.joined))
        lines.update(more)
    else:
        node = _ask_control_plane(admin_client(state), facts, status)
    if node and not condition_holds(node, "Ready"):
        look = f"see `kubectl describe node {name_of(node)}`"
        why = f" ({message})" if (message := ready_condition(node).get("message")) else ""
        status.faults.append(f"this machine's node is not ready{why}; {look}")
    if facts and facts.runtime == "containerd":
        status.faults.extend(_containerd_faults(state))
    lines["state"] = f"{'failing' if status.faults else 'running'} (process {holder.pid})"
    return status


def _ask_control_plane(
    client: AdminClient, facts: ClusterFacts | None, status: Status
) -> Object | None:
    """Fills the status in. Returns the Node of this machine, if it has real containers."""
    found: dict[str, list[Object]] = {}
    try:
        status.faults.extend(_failed_checks(client))
        for plural in ("nodes", "pods"):
            items = found[plural] = client.fetch(f"/api/v1/{plural}")["items"]
            ready = sum(condition_holds(item, "Ready") for item in items)
            status.lines[plural] = f"{ready} of {len(items)} ready"
        if facts and facts.runtime == "simulated":
            _ask_simulation(client, status)
    except SetupError as error:
        status.faults.append(str(error))
    if facts is None or facts.runtime != "containerd":
        return None
    return next((each for each in found.get("nodes", ()) if name_of(each) == facts.node_name), None)


def _ask_simulation(client: AdminClient, status: Status) -> None:
    code, body = client.get(SIMULATION_PATH)
    if code == 404:  # the process was started before an upgrade
        return
    simulation = client.read(code, body)
    if simulation["clock"] == "virtual":
        status.lines["clock"] = f"virtual, at {simulation['now']}"
    if simulation["pretend"]:
        status.pretended.extend(simulation["pretended"] or ["nothing so far"])


def _failed_checks(client: AdminClient) -> list[str]:
    """As in Kubernetes, `/readyz` withholds the reasons, and each check's own page gives them."""
    code, page = client.get("/readyz")
    if code == 200:
        return []
    if not (names := _FAILED_CHECK.findall(text := page.decode(errors="replace"))):
        return [f"/readyz answers {code}: {text.strip()}"]
    checks: dict[str, list[str]] = {}
    for name in names:
        code, page = client.get(f"/readyz/{name}")
        if code != 200:  # or else it has passed since
            cause = page.decode(errors="replace").removeprefix("internal server error: ").strip()
            checks.setdefault(cause, []).append(name)
    return [f"{cause.rstrip('.')} ({', '.join(names)})" for cause, names in checks.items()]


def _containerd_faults(state: StateDir) -> list[str]:
    from kubeling.daemon.node.rootless import enter_running_node
    from kubeling.runtime.containerd.daemon import running_pid
    from kubeling.runtime.containerd.layout import Layout

    enter_running_node(state)
    layout = Layout(state.path)
    return [] if running_pid(layout) else [f"containerd is not running; read {layout.log}"]
