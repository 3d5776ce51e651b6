"""The events of a StatefulSet's writes, which Kubernetes words unlike those of other workloads."""

from kubeling.machinery.objects import Object, name_of
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Report


def pod_report(verb: str, stateful_set: Object, pod: str) -> Report:
    done = f"{verb} Pod {pod} in StatefulSet {name_of(stateful_set)} successful"
    return Report(
        lambda _: Event(stateful_set, f"Successful{verb.title()}", done),
        lambda error: failure(verb, stateful_set, f"Pod {pod}", error),
    )


def claim_report(stateful_set: Object, claim: str, pod: str) -> Report:
    done = f"create Claim {claim} Pod {pod} in StatefulSet {name_of(stateful_set)} success"
    return Report(
        lambda _: Event(stateful_set, "SuccessfulCreate", done),
        lambda error: failure("create", stateful_set, f"Claim {claim} for Pod {pod}", error),
    )


def failure(verb: str, stateful_set: Object, subject: str, why: object) -> Event:
    message = f"{verb} {subject} in StatefulSet {name_of(stateful_set)} failed error: {why}"
    return Event(stateful_set, f"Failed{verb.title()}", message, warning=True)
