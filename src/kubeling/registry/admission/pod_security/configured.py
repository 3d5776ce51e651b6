"""Pod Security with cluster-wide defaults, and with exemptions.

Labels protect only the namespaces that somebody has thought of. A default also covers the one that
is made tomorrow. But a cluster's own add-ons need the node, so some pods must then be exempt.

Upstream: `Admission`, in staging/src/k8s.io/pod-security-admission/admission.
"""

from collections.abc import Mapping

from kubeling.machinery.objects import Object, dig, labels_of
from kubeling.machinery.resources import NAMESPACES
from kubeling.registry.admission.attributes import object_of
from kubeling.registry.admission.pod_security.plugin import (
    PodSecurity,
    may_be_stricter,
    pod_or_template,
)
from kubeling.registry.admission.pod_security.policy import PREFIX, Policy, policy_over
from kubeling.registry.admission.pod_security.settings import PodSecurityConfiguration
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry


class ConfiguredPodSecurity(PodSecurity):
    def __init__(self, registry: Registry, settings: PodSecurityConfiguration) -> None:
        super().__init__(registry)
        self._defaults, self._exemptions = settings.defaults.as_policy(), settings.exemptions

    async def validate(self, attributes: AdmissionAttributes) -> None:
        request = attributes.request
        if request.resource == NAMESPACES:
            await super().validate(attributes)
            if request.name in self._exemptions.namespaces:
                self._warn_of_ignored_labels(attributes)
        elif reason := self._exemption_of(attributes):
            request.annotate(f"{PREFIX}exempt", reason)
        else:
            await super().validate(attributes)

    def _policy_from(self, labels: Mapping[str, str]) -> Policy:
        return policy_over(self._defaults, labels)

    def _pods_to_check(self, namespace: str) -> list[Object]:
        if namespace in self._exemptions.namespaces:
            return []
        return [pod for pod in super()._pods_to_check(namespace) if not self._is_sandboxed(pod)]

    def _exemption_of(self, attributes: AdmissionAttributes) -> str:
        """What exempts the request, as the audit log calls it. Empty if nothing does."""
        if attributes.request.namespace in self._exemptions.namespaces:
            return "namespace"
        if attributes.request.user.name in self._exemptions.usernames:
            return "user"
        return "runtimeClass" if self._is_sandboxed(pod_or_template(attributes)) else ""

    def _is_sandboxed(self, pod: Object | None) -> bool:
        return dig(pod, "spec", "runtimeClassName") in self._exemptions.runtime_classes

    def _warn_of_ignored_labels(self, attributes: AdmissionAttributes) -> None:
        """When an exempt namespace is created, or its level is raised."""
        request, labels = attributes.request, labels_of(object_of(attributes))
        policy = self._policy_from(labels)
        before = self._policy_from(labels_of(attributes.old)) if attributes.old else None
        if before and not may_be_stricter(policy.enforce, before.enforce):
            return
        if policy.demands and policy.demands != self._defaults.demands:
            labelled = ", ".join(
                f"{mode}={standard}"
                for mode, standard in policy.demands.items()
                if f"{PREFIX}{mode}" in labels or f"{PREFIX}{mode}-version" in labels
            )
            request.warnings.append(
                f'namespace "{request.name}" is exempt from Pod Security, and the policy '
                f"({labelled}) will be ignored"
            )
