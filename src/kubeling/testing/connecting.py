"""What the marker's arguments mean with `--kubeling-connect`, where no cluster is made to order.

An argument that asks for something special skips the test, since without that it could pass or fail
for the wrong reason. That goes for any argument of `Cluster` that is not named here.
"""

import inspect
from pathlib import Path
from typing import Any

from kubeling.assembly.node_groups import simulated_nodes
from kubeling.control.needs_simulation import NeedsSimulation
from kubeling.embedded.cluster import Cluster


def connect(kubeconfig: Path, arguments: dict[str, Any], cleanup_timeout: float) -> Cluster:
    signature = inspect.signature(Cluster)
    signature.bind(**arguments)  # a misspelt argument is an error here too
    special = dict(arguments)
    special.pop("seed", None)  # it promises something only together with a virtual clock
    nodes = special.pop("nodes", None)
    simulated_nodes(nodes)
    if not isinstance(nodes, int | None):
        raise NeedsSimulation.because_of("a node group")
    for name, value in special.items():
        if value and value != signature.parameters[name].default:
            shown = repr(value) if isinstance(value, str | bool) and name != "config" else "..."
            raise NeedsSimulation.because_of(f"{name}={shown}")
    return Cluster.connect(kubeconfig, nodes=nodes or 0, cleanup_timeout=cleanup_timeout)
