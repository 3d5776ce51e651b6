"""The RuntimeClass plugin: a pod gets the overhead and the placement rules of its runtime.

A runtime such as Kata runs each pod in a virtual machine, which takes memory of its own, and may be
installed on some nodes only. The RuntimeClass says both. The plugin copies its `overhead` into the
pod and merges in its node selector and tolerations, so the scheduler and quotas need read nothing
but the pod.

The overhead is checked again in `validate`. Otherwise a user or a webhook could lower it, and the
pod would use more than it is charged for.

Upstream: `RuntimeClass`, in plugin/pkg/admission/runtimeclass.
Differs: a malformed `runtimeClassName` gets 403, where Kubernetes answers 500.
"""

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
    def handles(self, attributes: AdmissionAttributes) -> bool:
        return creates(attributes, PODS)

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        class_ = self._class_of(attributes)
        if "overhead" in class_:
            if "overhead" in spec_of(attributes):
                _check_overhead(attributes, class_)
            fixed = class_["overhead"].get("podFixed")
            set_spec(attributes, updated(spec_of(attributes), overhead=fixed))
        if "scheduling" in class_:
            _add_scheduling(attributes, class_["scheduling"])

    async def validate(self, attributes: AdmissionAttributes) -> None:
        class_ = self._class_of(attributes)
        if "overhead" in class_:
            _check_overhead(attributes, class_)
        elif "overhead" in spec_of(attributes):
            raise refusal(attributes, _OWN_OVERHEAD)

    def _class_of(self, attributes: AdmissionAttributes) -> Object:
        name = spec_of(attributes).get("runtimeClassName")
        if name is None:
            return EMPTY
        if class_ := self.registry.table(RUNTIME_CLASSES).get(("", name)):
            return class_
        raise refusal(attributes, f'pod rejected: RuntimeClass "{name}" not found')


def _check_overhead(attributes: AdmissionAttributes, class_: Object) -> None:
    fixed = dig(class_, "overhead", "podFixed", default=EMPTY)
    if amounts(spec_of(attributes).get("overhead", EMPTY)) != amounts(fixed):
        raise refusal(attributes, _OTHER_OVERHEAD)


def _add_scheduling(attributes: AdmissionAttributes, scheduling: Object) -> None:
    spec = spec_of(attributes)
    own, imposed = (each.get("nodeSelector", EMPTY) for each in (spec, scheduling))
    for key, value in imposed.items():
        if own.get(key, value) != value:
            raise refusal(
                attributes,
                f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                f"pod.spec.nodeSelector[{key}] = {own[key]}",
            )
    tolerations = _broadest([*spec.get("tolerations", ()), *scheduling.get("tolerations", ())])
    selector = own | imposed
    spec = updated(spec, nodeSelector=selector or None, tolerations=tolerations or None)
    set_spec(attributes, spec)


def _broadest(tolerations: Sequence[Object]) -> list[Object]:
    """The tolerations, without those that another one makes redundant."""
    kept: list[Object] = []
    for index, toleration in enumerate(tolerations):
        later = [other for other in tolerations[index + 1 :] if other != toleration]
        if not any(other == toleration or _covers(other, toleration) for other in kept + later):
            kept.append(toleration)
    return kept


def _covers(wide: Object, narrow: Object) -> bool:
    """Whether `wide` tolerates every taint that `narrow` does, and for at least as long."""
    if wide.get("effect") not in (None, narrow.get("effect")):
        return False
    seconds = wide.get("tolerationSeconds") if wide.get("effect") == "NoExecute" else None
    if seconds is not None and narrow.get("tolerationSeconds", seconds + 1) > seconds:
        return False
    if wide.get("operator") == "Exists":
        return wide.get("key") in (None, narrow.get("key"))
    alike = all(wide.get(field) == narrow.get(field) for field in ("key", "value"))
    return alike and wide.get("operator", "Equal") == narrow.get("operator") == "Equal"
