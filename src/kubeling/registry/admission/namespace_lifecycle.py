"""Nothing is created in a namespace that is absent or going, and the system's own never go."""

from kubeling.machinery import errors
from kubeling.machinery.objects import is_terminating
from kubeling.machinery.resources import NAMESPACES
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_PERMANENT = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(AdmissionPlugin):
    async def mutate(self, attempt: AdmissionAttributes) -> None:
        request = attempt.request
        if attempt.operation == "DELETE":
            if request.resource == NAMESPACES and request.name in _PERMANENT:
                raise errors.forbidden(
                    NAMESPACES, request.name, "this namespace may not be deleted"
                )
        elif attempt.operation == "CREATE" and request.namespace:
            self._check_open(attempt)

    def _check_open(self, attempt: AdmissionAttributes) -> None:
        request, name = attempt.request, attempt.request.namespace
        if request.resource.kind == "LocalSubjectAccessReview":
            return  # its answer must not tell which namespaces exist
        namespace = self.registry.table(NAMESPACES).get(("", name))
        if namespace is None:
            raise errors.not_found(NAMESPACES, name)
        if is_terminating(namespace):
            cause = {
                "reason": "NamespaceTerminating",
                "message": f"namespace {name} is being terminated",
                "field": "metadata.namespace",
            }
            why = f"unable to create new content in namespace {name} because it is being terminated"
            raise errors.forbidden(request.resource, request.name, why, cause)
