"""Refuses pods that violate their namespace's standard, and warns of those that would."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeling.machinery import errors, resources
from kubeling.machinery.objects import Object, dig, labels_of, name_of
from kubeling.machinery.release import Release
from kubeling.machinery.resources import NAMESPACES, PODS
from kubeling.registry.admission.attributes import object_of, refusal, writes
from kubeling.registry.admission.pod_security.policy import Policy, Standard, policy_from
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import all_containers

if TYPE_CHECKING:
    from kubeling.registry.admission.pod_security.subject import Violation

_MOST_PODS_CHECKED = 3000
_TEMPLATE_AT = {
    resources.POD_TEMPLATES: ("template",),
    resources.REPLICATION_CONTROLLERS: ("spec", "template"),
    resources.REPLICA_SETS: ("spec", "template"),
    resources.DEPLOYMENTS: ("spec", "template"),
    resources.STATEFUL_SETS: ("spec", "template"),
    resources.DAEMON_SETS: ("spec", "template"),
    resources.JOBS: ("spec", "template"),
    resources.CRON_JOBS: ("spec", "jobTemplate", "spec", "template"),
}


class PodSecurity(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        is_write = attempt.operation in ("CREATE", "UPDATE")
        return is_write and attempt.request.subresource in ("", "ephemeralcontainers")

    async def validate(self, attempt: AdmissionAttributes) -> None:
        resource = attempt.request.resource
        if resource == PODS:
            self._check_pod(attempt)
        elif resource in _TEMPLATE_AT:
            if template := dig(attempt.obj, *_TEMPLATE_AT[resource]):
                _warn(attempt, self._policy_over(attempt).warn, template)
        elif writes(attempt, NAMESPACES):
            self._check_namespace(attempt)

    def _policy_over(self, attempt: AdmissionAttributes) -> Policy:
        namespace = self.registry.table(NAMESPACES).get(("", attempt.request.namespace))
        return policy_from(labels_of(namespace) if namespace else {})

    def _check_pod(self, attempt: AdmissionAttributes) -> None:
        pod, policy = object_of(attempt), self._policy_over(attempt)
        # A pod that is older than the policy may still be relabelled or lose a finalizer.
        if attempt.old and _images(attempt.old) == _images(pod):
            return
        if complaint := _complaint(policy.enforce, pod, attempt.request.release):
            raise refusal(attempt, f"violates {complaint}")
        if policy.warn != policy.enforce:
            _warn(attempt, policy.warn, pod)

    def _check_namespace(self, attempt: AdmissionAttributes) -> None:
        request, policy = attempt.request, policy_from(labels_of(object_of(attempt)))
        before = policy_from(labels_of(attempt.old)) if attempt.old else None
        if policy.problems and (before is None or policy.problems != before.problems):
            raise errors.invalid(NAMESPACES, request.name, policy.problems)
        if before and _may_be_stricter(policy.enforce, before.enforce):
            pods = list(self.registry.table(PODS).scan(request.name))
            request.warnings.extend(_existing_violators(request, pods, policy.enforce))


def _violations(standard: Standard, pod: Object, release: Release) -> list["Violation"]:
    if not standard.strictness:
        return []
    from kubeling.registry.admission.pod_security.standards import violations

    return violations(standard, pod, release)


def _complaint(standard: Standard, pod: Object, release: Release) -> str:
    violations = _violations(standard, pod, release)
    found = ", ".join(f"{reason} ({detail})" for reason, detail in violations)
    return found and f'PodSecurity "{standard}": {found}'


def _warn(attempt: AdmissionAttributes, standard: Standard, pod: Object) -> None:
    if complaint := _complaint(standard, pod, attempt.request.release):
        attempt.request.warnings.append(f"would violate {complaint}")


def _images(pod: Object) -> list[str | None]:
    return [container.get("image") for container in all_containers(pod["spec"])]


def _may_be_stricter(new: Standard, old: Standard) -> bool:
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
    if not others:
        return first
    return f"{first} (and {len(others)} other {'pod' if len(others) == 1 else 'pods'})"
