"""A pod gets the overhead, the node selector and the tolerations of its RuntimeClass."""

from collections.abc import Sequence

from kubeling.machinery.objects import EMPTY, Object, dig, updated
from kubeling.machinery.resources import PODS, RUNTIME_CLASSES
from kubeling.registry.admission.attributes import creates, refusal, set_spec, spec_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.rules.pods import amounts

_OTHER_OVERHEAD = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
_OWN_OVERHEAD = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"


class RuntimeClass(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return creates(attempt, PODS)

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        class_ = self._class_of(attempt)
        if "overhead" in class_:
            if "overhead" in spec_of(attempt):
                _check_overhead(attempt, class_)
            fixed = class_["overhead"].get("podFixed")
            set_spec(attempt, updated(spec_of(attempt), overhead=fixed))
        if "scheduling" in class_:
            _add_scheduling(attempt, class_["scheduling"])

    async def validate(self, attempt: AdmissionAttributes) -> None:
        class_ = self._class_of(attempt)
        if "overhead" in class_:
            _check_overhead(attempt, class_)
        elif "overhead" in spec_of(attempt):
            raise refusal(attempt, _OWN_OVERHEAD)

    def _class_of(self, attempt: AdmissionAttributes) -> Object:
        name = spec_of(attempt).get("runtimeClassName")
        if name is None:
            return EMPTY
        if class_ := self.registry.table(RUNTIME_CLASSES).get(("", name)):
            return class_
        raise refusal(attempt, f'pod rejected: RuntimeClass "{name}" not found')


def _check_overhead(attempt: AdmissionAttributes, class_: Object) -> None:
    fixed = dig(class_, "overhead", "podFixed", default=EMPTY)
    if amounts(spec_of(attempt).get("overhead", EMPTY)) != amounts(fixed):
        raise refusal(attempt, _OTHER_OVERHEAD)


def _add_scheduling(attempt: AdmissionAttributes, scheduling: Object) -> None:
    spec = spec_of(attempt)
    own, imposed = (each.get("nodeSelector", EMPTY) for each in (spec, scheduling))
    for key, value in imposed.items():
        if own.get(key, value) != value:
            raise refusal(
                attempt,
                f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                f"pod.spec.nodeSelector[{key}] = {own[key]}",
            )
    tolerations = _broadest([*spec.get("tolerations", ()), *scheduling.get("tolerations", ())])
    merged = updated(spec, nodeSelector=own | imposed or None, tolerations=tolerations or None)
    set_spec(attempt, merged)


def _broadest(tolerations: Sequence[Object]) -> list[Object]:
    """Without those that another makes redundant."""
    kept: list[Object] = []
    for index, toleration in enumerate(tolerations):
        later = [other for other in tolerations[index + 1 :] if other != toleration]
        if not any(other == toleration or _covers(other, toleration) for other in kept + later):
            kept.append(toleration)
    return kept


def _covers(wide: Object, narrow: Object) -> bool:
    if wide.get("effect") not in (None, narrow.get("effect")):
        return False
    seconds = wide.get("tolerationSeconds") if wide.get("effect") == "NoExecute" else None
    if seconds is not None and narrow.get("tolerationSeconds", seconds + 1) > seconds:
        return False
    if wide.get("operator") == "Exists":
        return wide.get("key") in (None, narrow.get("key"))
    alike = all(wide.get(field) == narrow.get(field) for field in ("key", "value"))
    return alike and wide.get("operator", "Equal") == narrow.get("operator") == "Equal"
