"""A pod gets the priority of its class, and at most one class is the default."""

from collections.abc import Callable

from kubeling.machinery.objects import Object, filled, name_of
from kubeling.machinery.resources import PODS, PRIORITY_CLASSES
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.admission.attributes import object_of, refusal, set_spec, spec_of, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_NO_CLASS: Object = {"metadata": {"name": None}, "value": 0}
_COMPUTED = (
    ("priority", "integer value of priority"),
    ("preemptionPolicy", "string value of PreemptionPolicy"),
)


class Priority(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return writes(attempt, attempt.request.resource)

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        if attempt.request.kind.resource != PODS:
            return
        if not attempt.old:
            self._resolve(attempt)
        else:
            kept = {field: attempt.old["spec"].get(field) for field, _ in _COMPUTED}
            set_spec(attempt, filled(spec_of(attempt), **kept))

    async def validate(self, attempt: AdmissionAttributes) -> None:
        if not object_of(attempt).get("globalDefault") or not (default := self._default()):
            return
        if attempt.operation == "CREATE" or name_of(default) != attempt.request.name:
            why = f"PriorityClass {name_of(default)} is already marked as default"
            raise refusal(attempt, f"{why}. Only one default can exist")

    def _resolve(self, attempt: AdmissionAttributes) -> None:
        spec = spec_of(attempt)
        if name := spec.get("priorityClassName"):
            class_ = self.registry.table(PRIORITY_CLASSES).get(("", name))
            if class_ is None:
                raise refusal(attempt, f"no PriorityClass with name {name} was found")
        else:
            class_ = self._default() or _NO_CLASS
        computed = _fields_from(class_)
        for field, label in _COMPUTED:
            if spec.get(field, computed[field]) != computed[field]:
                raise refusal(
                    attempt,
                    f"the {label} ({spec[field]}) must not be provided in pod spec; priority "
                    f"admission controller computed {computed[field]} from the given "
                    "PriorityClass name",
                )
        set_spec(attempt, _filler(computed)(spec))

    def _default(self) -> Object | None:
        """A race can leave several, of which the lowest counts."""
        classes = self.registry.table(PRIORITY_CLASSES).named().values()
        defaults = (each for each in classes if each.get("globalDefault"))
        return min(defaults, key=lambda each: (each["value"], name_of(each)), default=None)


@once_per_value
def _fields_from(class_: Object) -> Object:
    return {
        "priorityClassName": name_of(class_),
        "priority": class_["value"],
        "preemptionPolicy": class_.get("preemptionPolicy", "PreemptLowerPriority"),
    }


@once_per_value
def _filler(fields: Object) -> Callable[[Object], Object]:
    """Pods that shared a spec still do once it is filled."""
    return once_per_value(lambda spec: filled(spec, **fields))
