"""The DefaultTolerationSeconds plugin: a pod stays for five minutes on a node that has failed.

A node that is not ready or not reachable gets a `NoExecute` taint, and pods that do not tolerate it
are evicted at once. A short break in the network would then move every pod of the node. So each pod
gets a toleration of 300 seconds for each of the two taints, unless it has one of its own. A
toleration without a key matches every taint, and so counts for both.

Upstream: `Plugin`, in plugin/pkg/admission/defaulttolerationseconds.
Differs: the 300 seconds are fixed; kube-apiserver has a flag for each.
"""

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import PODS
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.admission.attributes import set_spec, spec_of, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_DEFAULTS: list[Object] = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]


class DefaultTolerationSeconds(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        return writes(attributes, PODS)

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        set_spec(attributes, _with_defaults(spec_of(attributes)))


@once_per_value
def _with_defaults(spec: Object) -> Object:
    """Cached, so that pods that share a spec still share one afterwards."""
    given = spec.get("tolerations")
    complete = _completed(given) if given else _DEFAULTS
    return spec if complete is given else spec | {"tolerations": complete}


@once_per_value
def _completed(tolerations: list[Object]) -> list[Object]:
    keys = {t.get("key") for t in tolerations if t.get("effect", "NoExecute") == "NoExecute"}
    missing = [default for default in _DEFAULTS if default["key"] not in keys]
    return [*tolerations, *missing] if missing and None not in keys else tolerations
