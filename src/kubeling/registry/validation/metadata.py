"""The rules for `metadata`, and for the labels and label selectors that occur all over the API.

The write path runs `check_metadata` for every kind, before the kind's own rules. An update may not
change who an object is, nor add a finalizer to one that is being deleted.

Upstream: ValidateObjectMeta and ValidateObjectMetaUpdate, in
staging/src/k8s.io/apimachinery/pkg/api/validation/objectmeta.go.
"""

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field, passes_once

_ANNOTATION_BYTES = 256 * 1024
_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")


def check_metadata(meta: Field, name_rule: names.Rule, *, built_in: bool) -> None:
    """On a built-in kind, a finalizer that is not a standard one must have a domain."""
    meta.run(lambda _: _check_metadata(meta, name_rule, built_in))


def _check_metadata(meta: Field, name_rule: names.Rule, built_in: bool) -> None:
    if meta.updating:
        _check_update(meta)
    else:
        _check_identity(meta, name_rule)
    for name, check in _PARTS.items():
        if name in meta.value:
            check(meta[name])
    if "finalizers" in meta.value and (finalizers := meta["finalizers"]).is_new:
        _check_finalizers(finalizers, built_in)


def _check_identity(meta: Field, name_rule: names.Rule) -> None:
    if "generateName" in meta.value:
        meta["generateName"].matches(names.as_prefix(name_rule))
    name = meta["name"].required("name or generateName is required").matches(name_rule)
    if not meta.found and name_rule is not names.path_segment:
        name.matches(names.path_segment)
    meta["namespace"].matches(names.dns_label)


def _check_update(meta: Field) -> None:
    for name in ("name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        if meta.value.get(name) != meta.old.get(name):
            meta[name].immutable()
    if "finalizers" not in meta.value:
        return
    finalizers = meta["finalizers"]
    before = set(finalizers.old or ())
    added = [name for name in finalizers.value or () if name not in before]
    if added and meta["deletionTimestamp"].old:
        listed = ", ".join(f'"{name}"' for name in sorted(added))
        finalizers.forbidden(
            "no new finalizers can be added if the object is being deleted, "
            f"found new finalizers []string{{{listed}}}"
        )


def _check_finalizers(finalizers: Field, built_in: bool) -> None:
    for finalizer in finalizers:
        finalizers.holding(finalizer.value).must_match(names.qualified_name)
        if built_in:
            check_finalizer_name(finalizer)
    if {"orphan", "foregroundDeletion"} <= set(finalizers.value):
        finalizers.invalid("finalizer orphan and foregroundDeletion cannot be both set")


def check_finalizer_name(finalizer: Field) -> None:
    if "/" not in finalizer.value and finalizer.value not in _STANDARD_FINALIZERS:
        finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified")


@passes_once
def _check_owners(owners: Field) -> None:
    controllers = []
    for owner in owners.value or ():
        reference = owners.holding(owner)
        if not owner["apiVersion"].rpartition("/")[2] or owner["apiVersion"].count("/") > 1:
            reference["apiVersion"].invalid("version must not be empty")
        for name in ("kind", "name", "uid"):
            if not reference[name]:
                reference[name].invalid("must not be empty")
        if (owner["apiVersion"], owner["kind"]) == ("v1", "Event"):
            reference.invalid("/v1, Kind=Event is disallowed from being an owner")
        if owner.get("controller"):
            controllers.append(f"{owner['kind']}/{owner['name']}")
    for second in controllers[1:]:
        owners.invalid(
            'Only one reference can have Controller set to true. Found "true" in references for '
            f"{controllers[0]} and {second}"
        )


@passes_once
def check_labels(labels: Field) -> None:
    for key, value in (labels.value or {}).items():
        labels.holding(key).must_match(names.qualified_name)
        labels.holding(value).matches(names.label_value)


@passes_once
def check_annotations(annotations: Field) -> None:
    size = 0
    for key, value in (annotations.value or {}).items():
        annotations.holding(key).must_match(lambda text: names.qualified_name(text.lower()))
        size += len(key.encode()) + len(value.encode())
    if size > _ANNOTATION_BYTES:
        annotations.too_long(_ANNOTATION_BYTES)


_PARTS = {
    "labels": check_labels,
    "annotations": check_annotations,
    "ownerReferences": _check_owners,
}


def check_label_selector(selector: Field) -> None:
    if not selector:
        return
    check_labels(selector["matchLabels"])
    for term in selector["matchExpressions"]:
        if not check_operator_values(term):
            term["operator"].invalid("not a valid selector operator")
        term["key"].must_match(names.qualified_name)
        for value in term["values"]:
            value.matches(names.label_value)


def check_operator_values(term: Field) -> bool:
    """Holds a requirement's values to its operator. Returns whether that is a usual operator."""
    operator, values = term["operator"].value, term["values"]
    if operator in ("In", "NotIn"):
        values.required("must be specified when `operator` is 'In' or 'NotIn'")
    elif operator in ("Exists", "DoesNotExist"):
        values.absent("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
    return operator in ("In", "NotIn", "Exists", "DoesNotExist")
