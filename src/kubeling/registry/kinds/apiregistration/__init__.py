"""The kinds of the apiregistration.k8s.io group."""

from kubeling.registry.kinds.apiregistration.api_service import API_SERVICE

KINDS = (API_SERVICE,)
