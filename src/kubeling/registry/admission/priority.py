"""The Priority plugin: a pod gets the number that its PriorityClass stands for.

A user writes `priorityClassName: high`, but the scheduler and the kubelet compare numbers. The
plugin copies the class's `value` and `preemptionPolicy` into the pod when it is created, so
deleting the class later changes no pod. A pod that brings a different number is refused, or anybody
could outrank everybody. A pod without a class gets the one marked `globalDefault`, or else 0.

The plugin also refuses a second `globalDefault`. Two such writes at the same moment can both pass,
so the code must cope with several defaults all the same.

Upstream: `Plugin`, in plugin/pkg/admission/priority.
Differs: of several defaults with the same value, the first by name counts. Kubernetes takes
whichever its cache lists first.
"""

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
    def handles(self, attributes: AdmissionAttributes) -> bool:
        return writes(attributes, attributes.request.resource)

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        if attributes.request.kind.resource != PODS:
            return
        if not attributes.old:
            self._resolve(attributes)
        else:
            # An update from a manifest lacks what was filled in, and must not remove it.
            kept = {field: attributes.old["spec"].get(field) for field, _ in _COMPUTED}
            set_spec(attributes, filled(spec_of(attributes), **kept))

    async def validate(self, attributes: AdmissionAttributes) -> None:
        """Only a PriorityClass has `globalDefault`, so a pod passes at once."""
        if not object_of(attributes).get("globalDefault") or not (default := self._default()):
            return
        if attributes.operation == "CREATE" or name_of(default) != attributes.request.name:
            why = f"PriorityClass {name_of(default)} is already marked as default"
            raise refusal(attributes, f"{why}. Only one default can exist")

    def _resolve(self, attributes: AdmissionAttributes) -> None:
        spec = spec_of(attributes)
        if name := spec.get("priorityClassName"):
            class_ = self.registry.table(PRIORITY_CLASSES).get(("", name))
            if class_ is None:
                raise refusal(attributes, f"no PriorityClass with name {name} was found")
        else:
            class_ = self._default() or _NO_CLASS
        computed = _fields_from(class_)
        for field, label in _COMPUTED:
            if spec.get(field, computed[field]) != computed[field]:
                raise refusal(
                    attributes,
                    f"the {label} ({spec[field]}) must not be provided in pod spec; priority "
                    f"admission controller computed {computed[field]} from the given "
                    "PriorityClass name",
                )
        set_spec(attributes, _filler(computed)(spec))

    def _default(self) -> Object | None:
        """The default class. If a race has left several, the lowest counts."""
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
    """A function that fills a spec. Pods that shared a spec still share one afterwards."""
    return once_per_value(lambda spec: filled(spec, **fields))
