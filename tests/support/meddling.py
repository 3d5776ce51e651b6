"""Mutating webhooks that never leave an object as it was."""

import itertools

from tests.support.admission import ALLOW, patching
from tests.support.objects import named


def stamping(field, *operations):
    """Puts a new number among the labels or annotations, after these JSON Patch operations."""
    numbers = itertools.count()

    def answer(request):
        if request["object"] is None:
            return ALLOW
        stamped = request["object"]["metadata"].get(field, {}) | {"stamp": str(next(numbers))}
        return patching(*operations, {"op": "add", "path": f"/metadata/{field}", "value": stamped})

    return answer


def install(cluster, config, *rules):
    hook = {"name": "stamp.example.com", "clientConfig": config, "rules": rules}
    hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    cluster.apply(kind | named("stamp") | {"webhooks": [hook]})
    cluster.settle()
