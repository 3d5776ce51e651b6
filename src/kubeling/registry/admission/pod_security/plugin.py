"""Refuses pods that violate their namespace's standard, and warns of those that would.

Only pods are refused. A Deployment with a bad template is accepted, since a webhook may yet mend
its pods, but its author gets a warning: the refusal of the pods will reach only the ReplicaSet
controller. When a namespace's level is raised, the pods that already violate it keep running, and
whoever changed the label is told of them.

Upstream: `Admission.Validate`, in staging/src/k8s.io/pod-security-admission/admission.
Differs: when a level is raised, the first 3,000 pods are checked. Kubernetes first takes one pod of
each controller, and stops after a second.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig, labels_of, name_of
from kubeling.machinery.release import Release
from kubeling.machinery.resources import CRON_JOBS, NAMESPACES, POD_TEMPLATES, PODS
from kubeling.registry.admission.attributes import object_of, refusal
from kubeling.registry.admission.pod_security.policy import PREFIX, Policy, Standard, policy_from
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import all_containers

if TYPE_CHECKING:
    from kubeling.registry.admission.pod_security.subject import Violation

_MOST_PODS_CHECKED = 3000
_PATHS = {POD_TEMPLATES: ("template",), CRON_JOBS: ("spec", "jobTemplate", "spec", "template")}
"""Where these have their pod template. Every other workload has it at `spec.template`."""


class PodSecurity(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        is_write = attributes.operation in ("CREATE", "UPDATE")
        return is_write and attributes.request.subresource in ("", "ephemeralcontainers")

    async def validate(self, attributes: AdmissionAttributes) -> None:
        resource = attributes.request.resource
        if resource == PODS:
            self._check_pod(attributes)
        elif resource == NAMESPACES:
            self._check_namespace(attributes)
        elif template := pod_or_template(attributes):
            policy = self._policy_over(attributes)
            _audit(attributes.request, policy, template)
            _warn(attributes, policy.warn, template)

    def _policy_from(self, labels: Mapping[str, str]) -> Policy:
        return policy_from(labels)

    def _pods_to_check(self, namespace: str) -> list[Object]:
        return self.registry.table(PODS).scan(namespace)

    def _policy_over(self, attributes: AdmissionAttributes) -> Policy:
        namespace = self.registry.table(NAMESPACES).get(("", attributes.request.namespace))
        return self._policy_from(labels_of(namespace) if namespace else {})

    def _check_pod(self, attributes: AdmissionAttributes) -> None:
        pod, policy = object_of(attributes), self._policy_over(attributes)
        # A pod that is older than the policy may still be relabelled or lose a finalizer.
        if attributes.old and _images(attributes.old) == _images(pod):
            return
        if attributes.request.audit_annotations is not None:
            attributes.request.annotate(f"{PREFIX}enforce-policy", str(policy.enforce))
            _audit(attributes.request, policy, pod)
        if complaint := _complaint(policy.enforce, pod, attributes.request.release):
            raise refusal(attributes, f"violates {complaint}")
        if policy.warn != policy.enforce:
            _warn(attributes, policy.warn, pod)

    def _check_namespace(self, attributes: AdmissionAttributes) -> None:
        request, policy = attributes.request, self._policy_from(labels_of(object_of(attributes)))
        before = self._policy_from(labels_of(attributes.old)) if attributes.old else None
        if policy.problems and (before is None or policy.problems != before.problems):
            raise errors.invalid(NAMESPACES, request.name, policy.problems)
        if before and may_be_stricter(policy.enforce, before.enforce):
            pods = self._pods_to_check(request.name)
            request.warnings.extend(_existing_violators(request, pods, policy.enforce))


def pod_or_template(attributes: AdmissionAttributes) -> Object | None:
    resource = attributes.request.resource
    path = () if resource == PODS else _PATHS.get(resource, ("spec", "template"))
    found: Object | None = dig(attributes.obj, *path)
    return found


def _violations(standard: Standard, pod: Object, release: Release) -> list["Violation"]:
    if not standard.strictness:
        return []
    from kubeling.registry.admission.pod_security.standards import violations

    return violations(standard, pod, release)


def _complaint(standard: Standard, pod: Object, release: Release) -> str:
    violations = _violations(standard, pod, release)
    found = ", ".join(f"{reason} ({detail})" for reason, detail in violations)
    return f'PodSecurity "{standard}": {found}' if found else ""


def _audit(request: Request, policy: Policy, pod: Object) -> None:
    if request.audit_annotations is None:
        return
    if complaint := _complaint(policy.audit, pod, request.release):
        request.annotate(f"{PREFIX}audit-violations", f"would violate {complaint}")


def _warn(attributes: AdmissionAttributes, standard: Standard, pod: Object) -> None:
    if complaint := _complaint(standard, pod, attributes.request.release):
        attributes.request.warnings.append(f"would violate {complaint}")


def _images(pod: Object) -> list[str | None]:
    return [container.get("image") for container in all_containers(pod["spec"])]


def may_be_stricter(new: Standard, old: Standard) -> bool:
    """Versions are not compared: under another one, any level but `privileged` may be stricter."""
    return new.strictness > (old.strictness if new.version == old.version else 0)


def _existing_violators(request: Request, pods: list[Object], standard: Standard) -> Iterator[str]:
    namespace, release = request.name, request.release
    if len(pods) > _MOST_PODS_CHECKED:
        yield (
            f"new PodSecurity enforce level only checked against the first {_MOST_PODS_CHECKED} "
            f"of {len(pods)} existing pods"
        )
    violators: dict[str, list[str]] = {}
    for pod in pods[:_MOST_PODS_CHECKED]:
        if reasons := ", ".join(reason for reason, _ in _violations(standard, pod, release)):
            violators.setdefault(reasons, []).append(name_of(pod))
    if violators:
        yield (
            f'existing pods in namespace "{namespace}" violate the new PodSecurity enforce '
            f'level "{standard}"'
        )
    yield from sorted(f"{_one_of(names)}: {reasons}" for reasons, names in violators.items())


def _one_of(names: list[str]) -> str:
    first, *others = names
    noun = "pod" if len(others) == 1 else "pods"
    return f"{first} (and {len(others)} other {noun})" if others else first
