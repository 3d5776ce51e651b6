"""The plugins that users configure: admission webhooks and ValidatingAdmissionPolicies.

No API server can know a rule such as "every image comes from our registry". A user adds it as an
object, which says what requests it wants and who decides. A webhook is the user's own HTTPS server,
and may change or refuse the object. A policy is a set of CEL expressions that run in the API
server, and may only refuse.

A webhook that is down, with `failurePolicy: Fail`, refuses all that it matches. If it could match
its own configuration, nobody could remove it. So the configurations themselves are exempt.

This module has the three plugins. They import the rest only when there is work for it, since most
clusters have none. Read `matching.py` and `reviews.py`, which serve both sorts. Then read
`webhooks.py` and `calling.py`, or `policies.py`, `parameters.py` and `expressions.py`.

Upstream: `Plugin`, in each of staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/mutating,
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/validating and
staging/src/k8s.io/apiserver/pkg/admission/plugin/policy/validating.
Differs: there is no MutatingAdmissionPolicy, which is off by default in Kubernetes 1.34.
"""

from kubeling.machinery import resources as r
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.excused_time import excused
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry

_HAVE_PARAMETERS = (r.ADMISSION_POLICIES, r.POLICY_BINDINGS)


class _Configured(AdmissionPlugin):
    """A plugin that has nothing to do while no object of its `configuration` exists."""

    configuration: r.Resource

    def __init__(self, registry: Registry) -> None:
        super().__init__(registry)
        self._table = registry.table(self.configuration)

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.request.resource.group != self.configuration.group

    def applies(self, request: Request) -> bool:
        return not self._table.is_empty


class MutatingAdmissionWebhook(_Configured):
    """Calls the webhooks of all MutatingWebhookConfigurations, one after another."""

    configuration = r.MUTATING_WEBHOOKS

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic.webhooks import Dispatcher

        with excused():
            await Dispatcher(self.registry, attributes).mutate()


class ValidatingAdmissionWebhook(_Configured):
    """Calls the webhooks of all ValidatingWebhookConfigurations, all at once."""

    configuration = r.VALIDATING_WEBHOOKS

    async def validate(self, attributes: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic.webhooks import Dispatcher

        with excused():
            await Dispatcher(self.registry, attributes).validate()


class ValidatingAdmissionPolicy(_Configured):
    """Enforces the policies that are bound, and checks the rights of whoever writes one."""

    configuration = r.POLICY_BINDINGS

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.request.resource in _HAVE_PARAMETERS or super().handles(attributes)

    def applies(self, request: Request) -> bool:
        return not self._table.is_empty or request.kind.resource in _HAVE_PARAMETERS

    async def validate(self, attributes: AdmissionAttributes) -> None:
        from kubeling.registry.admission.dynamic import parameters, policies

        if attributes.request.resource in _HAVE_PARAMETERS:
            parameters.check_writer_may_read(self.registry, attributes)
        else:
            await policies.enforce(self.registry, attributes)
