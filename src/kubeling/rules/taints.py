"""Whether a pod's tolerations cover a node's taints.

A taint repels every pod that does not tolerate it. `NoSchedule` keeps new pods away, and
`NoExecute` also evicts those that are there, at once or after their `tolerationSeconds`. A
toleration that leaves out the key or the effect matches any.

Upstream: `ToleratesTaint`, in staging/src/k8s.io/api/core/v1/toleration.go.
"""

import math
from collections.abc import Iterable

from kubeling.machinery.objects import Object


def tolerates(toleration: Object, taint: Object) -> bool:
    if toleration.get("effect", taint["effect"]) != taint["effect"]:
        return False
    if toleration.get("key", taint["key"]) != taint["key"]:
        return False
    return toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")


def is_tolerated(taint: Object, tolerations: Iterable[Object]) -> bool:
    return any(tolerates(toleration, taint) for toleration in tolerations)


def evicting_taints(node: Object | None) -> list[Object]:
    taints = node["spec"].get("taints", ()) if node else ()
    return [taint for taint in taints if taint["effect"] == "NoExecute"]


def tolerated_seconds(pod: Object, taints: list[Object]) -> float:
    """How many seconds a pod may stay under these taints: 0 if it fails to tolerate one.

    For each taint, the first toleration that matches counts.
    """
    tolerations = pod["spec"].get("tolerations", ())
    used = (next((t for t in tolerations if tolerates(t, taint)), None) for taint in taints)
    seconds = (each.get("tolerationSeconds", math.inf) if each else 0 for each in used)
    return float(min(seconds, default=math.inf))
