"""What the code that serves a definition, and the code that validates it, both ask of one.

Upstream: `GetCRDStorageVersion`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apihelpers.
"""

from kubeling.machinery.objects import Object, dig
from kubeling.registry.rest.outbound import trusting
from kubeling.transport.client import Unreachable

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"


def storage_version(definition: Object) -> str | None:
    """The version in which objects are written. Only an invalid definition has none."""
    versions = definition["spec"]["versions"] or ()
    return next((version["name"] for version in versions if version["storage"]), None)


def has_broken_bundle(definition: Object) -> bool:
    """Whether the `caBundle` of the conversion webhook cannot be read.

    Charts often hold a placeholder there, until something injects the real certificates.
    """
    try:
        if bundle := dig(definition, "spec", "conversion", "webhook", "clientConfig", "caBundle"):
            trusting(bundle)
    except Unreachable:
        return True
    return False
