"""The plugins that users configure: webhooks and policies.

Most clusters have neither, so what does the work is imported once there is a configuration.
"""

from kubeling.machinery.resources import (
    ADMISSION_POLICIES,
    MUTATING_WEBHOOKS,
    POLICY_BINDINGS,
    VALIDATING_WEBHOOKS,
    Resource,
)
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry


class _Configured(AdmissionPlugin):
    configuration: Resource

    def __init__(self, registry: Registry) -> None:
        super().__init__(registry)
        self._table = registry.table(self.configuration)

    def handles(self, attempt: AdmissionAttributes) -> bool:
        # The configurations themselves are exempt, so that a broken one can always be removed.
        return attempt.request.resource.group != self.configuration.group

    def applies(self, request: Request) -> bool:
        return not self._table.is_empty


class MutatingAdmissionWebhook(_Configured):
    configuration = MUTATING_WEBHOOKS

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic import webhooks

        await webhooks.mutate(self.registry, attempt)


class ValidatingAdmissionWebhook(_Configured):
    configuration = VALIDATING_WEBHOOKS

    async def validate(self, attempt: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic import webhooks

        await webhooks.validate(self.registry, attempt)


class ValidatingAdmissionPolicy(_Configured):
    configuration = POLICY_BINDINGS

    def handles(self, attempt: AdmissionAttributes) -> bool:
        return attempt.request.resource in _HAVE_PARAMETERS or super().handles(attempt)

    def applies(self, request: Request) -> bool:
        return not self._table.is_empty or request.kind.resource in _HAVE_PARAMETERS

    async def validate(self, attempt: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic import parameters, policies

        if attempt.request.resource in _HAVE_PARAMETERS:
            parameters.check_writer_may_read(self.registry, attempt)
        else:
            await policies.enforce(self.registry, attempt)


_HAVE_PARAMETERS = (ADMISSION_POLICIES, POLICY_BINDINGS)
