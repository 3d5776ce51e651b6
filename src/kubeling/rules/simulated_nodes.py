"""What the kubelet and its callers must agree on about Nodes that ask to be simulated."""

from kubeling.machinery.objects import Object, annotations_of

SIMULATED = "kubeling.io/simulated"
"""On a Node, with the value `true`: it is to get a simulated kubelet."""
SIMULATED_BY = "kubeling.io/simulated-by"
"""On such a Node: the control plane that runs its kubelet, by the name of its identity Lease."""


def asks_for_simulation(node: Object) -> bool:
    return annotations_of(node).get(SIMULATED) == "true"


def speaks_of_simulation(node: Object) -> bool:
    """Whether it asks for simulation, or has a value there that is a mistake."""
    return annotations_of(node).get(SIMULATED, "false") != "false"
