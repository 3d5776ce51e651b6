"""The documents of apiserver.config.k8s.io."""

import base64
import hashlib

IDENTITY = {"identity": {}}


def server_document(kind, version="v1", **fields):
    return {"apiVersion": f"apiserver.config.k8s.io/{version}", "kind": kind, **fields}


def authentication(*authenticators, **fields):
    return server_document("AuthenticationConfiguration", jwt=list(authenticators), **fields)


def secret_of(name, size=32):
    return base64.b64encode(hashlib.sha512(name.encode()).digest()[:size]).decode()


def provider(algorithm, *names):
    return {algorithm: {"keys": [{"name": name, "secret": secret_of(name)} for name in names]}}


def encryption(*providers, resources=("secrets",)):
    rule = {"resources": list(resources), "providers": list(providers)}
    return server_document("EncryptionConfiguration", resources=[rule])


def admission(**plugins):
    items = [{"name": name, "configuration": settings} for name, settings in plugins.items()]
    return server_document("AdmissionConfiguration", plugins=items)


def pod_security(version="v1", **fields):
    group = "pod-security.admission.config.k8s.io"
    return {"apiVersion": f"{group}/{version}", "kind": "PodSecurityConfiguration", **fields}


def limited(*resources):
    return server_document("ResourceQuotaConfiguration", limitedResources=list(resources))
