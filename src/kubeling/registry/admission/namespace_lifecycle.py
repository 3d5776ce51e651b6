"""The NamespaceLifecycle plugin: nothing is created in a namespace that is terminating or missing.

Deleting a namespace deletes all that is in it. If a ReplicaSet could go on replacing its pods
meanwhile, the namespace might never become empty. So creations are refused, with the cause
`NamespaceTerminating`, by which a controller can tell that trying again is useless. Updates and
deletions stay allowed, or no finalizer could be removed.

Removing a namespace's finalizer by force leaves its objects behind. Those can be deleted, but not
updated until there is a namespace of that name again.

The plugin also refuses to delete `default`, `kube-system` and `kube-public`. It changes nothing,
but works in `mutate`, so that its refusal comes before that of any other plugin.

Upstream: `Lifecycle`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle.
Differs: it reads the store's own cache, so it need not wait for a namespace that was just created.
"""

from kubeling.machinery import errors
from kubeling.machinery.objects import is_terminating
from kubeling.machinery.resources import NAMESPACES
from kubeling.registry.admission.attributes import refusal
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes

_PERMANENT = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(AdmissionPlugin):
    async def mutate(self, attributes: AdmissionAttributes) -> None:
        request = attributes.request
        if attributes.operation == "DELETE":
            if request.resource == NAMESPACES and request.name in _PERMANENT:
                raise refusal(attributes, "this namespace may not be deleted")
        elif request.namespace:
            self._check_open(attributes)

    def _check_open(self, attributes: AdmissionAttributes) -> None:
        request, name = attributes.request, attributes.request.namespace
        if request.resource.kind == "LocalSubjectAccessReview":
            return  # its answer must not tell which namespaces exist
        namespace = self.registry.table(NAMESPACES).get(("", name))
        if namespace is None:
            raise errors.not_found(NAMESPACES, name)
        if attributes.operation == "CREATE" and is_terminating(namespace):
            cause = {
                "reason": "NamespaceTerminating",
                "message": f"namespace {name} is being terminated",
                "field": "metadata.namespace",
            }
            why = f"unable to create new content in namespace {name} because it is being terminated"
            raise errors.forbidden(request.resource, request.name, why, cause)
