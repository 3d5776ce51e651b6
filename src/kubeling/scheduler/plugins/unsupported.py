"""Leaves a pod pending, and says why, rather than break a hard rule that no plugin checks."""

from collections.abc import Iterable

from kubeling.model.objects import Object, dig
from kubeling.scheduler.nodes import Nodes
from kubeling.scheduler.placement import Unschedulable
from kubeling.scheduler.plugin import Objection, Plugin

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Unsupported(Plugin):
    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        spec = pod["spec"]
        spreads = spec.get("topologySpreadConstraints", ())
        used = {
            "required pod affinity": dig(spec, "affinity", "podAffinity", _REQUIRED),
            "required pod anti-affinity": dig(spec, "affinity", "podAntiAffinity", _REQUIRED),
            "hard topology spreading": any(
                s["whenUnsatisfiable"] == "DoNotSchedule" for s in spreads
            ),
            "resource claims": spec.get("resourceClaims"),
        }
        if feature := next((name for name, value in used.items() if value), None):
            raise Unschedulable(f"Kubeling's scheduler does not support {feature}")
        return ()
