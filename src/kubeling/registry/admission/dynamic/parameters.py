"""The objects that a binding hands to its policy as `params`.

The policy names their kind, such as ConfigMap, and the binding picks them by name or by labels. If
it names no namespace they come from that of the request, so each namespace can have its own limits.

Upstream: `CollectParams`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/policy/generic. The
check of the writer's rights is in pkg/registry/admissionregistration/validatingadmissionpolicy.
"""

from kubeling.machinery import errors, field_errors
from kubeling.machinery.objects import Object, dig, labels_of
from kubeling.machinery.resources import ADMISSION_POLICIES
from kubeling.machinery.selectors import selector_from
from kubeling.registry.admission.dynamic.reviews import names_of
from kubeling.registry.auth.authorizer import is_allowed
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind
from kubeling.registry.rest.registry import Registry


class Misconfigured(Exception):
    """A binding's `paramRef` does not fit its policy or the request, or finds nothing."""


def kind_of(registry: Registry, param_kind: Object) -> Kind | None:
    """The served kind that a policy's `paramKind` names, if there is one."""
    return next((kind for kind in registry.kinds if kind.resource.type_meta == param_kind), None)


async def collect(
    registry: Registry, kind: Kind | None, reference: Object | None, namespace: str
) -> list[Object | None]:
    """The policy is evaluated once for each of these, or once with None. Raises Misconfigured."""
    if not kind or not reference:
        return [None]
    if not kind.resource.namespaced:
        if "namespace" in reference:
            why = "paramRef.namespace must not be provided for a cluster-scoped `paramKind`"
            raise Misconfigured(why)
        namespace = ""
    elif not (namespace := reference.get("namespace", namespace)):
        raise Misconfigured(
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
        )
    table = registry.store.cache.table(kind.table)
    if "name" in reference:
        found = list(filter(None, [table.get((namespace, reference["name"]))]))
    else:
        selector = selector_from(reference["selector"])
        found = [obj for obj in table.scan(namespace) if selector.matches(labels_of(obj))]
    if not found and reference["parameterNotFoundAction"] == "Deny":
        why = "no params found for policy binding with `Deny` parameterNotFoundAction"
        raise Misconfigured(why)
    return [*await kind.from_storage(found)]


def check_writer_may_read(registry: Registry, attributes: AdmissionAttributes) -> None:
    """A policy's messages can give its parameters away, so its writer must be able to read them."""
    request = attributes.request
    spec, old = (dig(obj, "spec", default={}) for obj in (attributes.obj, attributes.old))
    is_policy = request.resource == ADMISSION_POLICIES
    field = "paramKind" if is_policy else "paramRef"
    if field not in spec or all(spec.get(n) == old.get(n) for n in (field, "policyName")):
        return
    if is_policy:
        param_kind, reference = spec[field], {}
        what = "all objects of the referenced paramKind "
        what += f"(kind={param_kind['kind']}, apiVersion={param_kind['apiVersion']})"
    else:
        policy = registry.table(ADMISSION_POLICIES).get(("", spec["policyName"]))
        param_kind, reference = dig(policy, "spec", "paramKind"), spec[field]
        what = "the object referenced by paramRef"
    # What is not known could be anything, so it takes the right to read everything.
    target = dict.fromkeys(("group", "version", "resource"), "*")
    if param_kind and (kind := kind_of(registry, param_kind)):
        target = names_of(kind.resource)
    target["namespace"] = reference.get("namespace", "*" if is_policy else "")
    if not is_allowed(registry, request.user, "get", name=reference.get("name", "*"), **target):
        why = f'user {request.user.name} must have "get" permission on {what}'
        problem = field_errors.forbidden(f"spec.{field}", why)
        raise errors.invalid(request.resource, request.name, [problem])
