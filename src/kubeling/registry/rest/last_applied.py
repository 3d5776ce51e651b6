"""Lets a user move between `kubectl apply` and `kubectl apply --server-side`.

The older, client-side apply keeps its last configuration in an annotation, and the fields that it
sets are owned under another manager's name. The first server-side apply would conflict with those.

Upstream: lastAppliedManager and lastAppliedUpdater, in
staging/src/k8s.io/apimachinery/pkg/util/managedfields/internal.
"""

from kubeling.machinery.encoding.json_text import parse_json
from kubeling.machinery.managed_fields.checking import check_fit
from kubeling.machinery.managed_fields.comparing import compare, fields_in
from kubeling.machinery.managed_fields.sets import FieldSet, difference, union
from kubeling.machinery.objects import Object, canonical, dig, updated, with_metadata
from kubeling.registry.rest.kind import Request

_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"


def inherited_fields(request: Request, live: Object) -> FieldSet | None:
    """What kubectl applied from the client's side, and may take over since it has not changed."""
    text = dig(live, "metadata", "annotations", _ANNOTATION)
    if request.manager != "kubectl" or not text:
        return None
    schema = request.kind.schema
    try:
        last, _ = parse_json(text.encode())
        if last["apiVersion"] != live["apiVersion"]:
            return None
        check_fit(schema, last)
        return difference(fields_in(schema, last), union(*compare(schema, last, live)))
    except (ValueError, TypeError, LookupError, AttributeError):
        return None  # anybody can write that annotation


def kept_current(request: Request, merged: Object, config: Object) -> Object:
    """Puts this configuration in the annotation, if there is one, so that a user can go back."""
    annotations = dig(merged, "metadata", "annotations", default={})
    if request.manager != "kubectl" or not annotations.get(_ANNOTATION):
        return merged
    if _ANNOTATION in (own := dig(config, "metadata", "annotations", default={})):
        config = with_metadata(config, annotations=updated(own, {_ANNOTATION: None}))
    text = canonical(config).decode() + "\n"
    return with_metadata(merged, annotations=annotations | {_ANNOTATION: text})
