"""Unless a pod says otherwise, it stays for five minutes on a node that has failed."""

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
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return writes(attempt, PODS)

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        set_spec(attempt, _with_defaults(spec_of(attempt)))


@once_per_value
def _with_defaults(spec: Object) -> Object:
    given = spec.get("tolerations")
    complete = _completed(given) if given else _DEFAULTS
    return spec if complete is given else spec | {"tolerations": complete}


@once_per_value
def _completed(tolerations: list[Object]) -> list[Object]:
    keys = {t.get("key") for t in tolerations if t.get("effect", "NoExecute") == "NoExecute"}
    missing = [default for default in _DEFAULTS if keys.isdisjoint((None, default["key"]))]
    return [*tolerations, *missing] if missing else tolerations
