"""Gets a node's certificates. Its keys never leave it: it asks the cluster to sign them.

The node creates a CertificateSigningRequest, and watches it until controllers have approved and
signed it.

Upstream: `RequestCertificate` and `WaitForCertificate`, in
staging/src/k8s.io/client-go/util/certificate/csr.
"""

import asyncio
import base64
from collections.abc import Callable

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubeling.client.https import HttpsClient
from kubeling.client.informer import Informer
from kubeling.client.node_client import named
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.errors import Forbidden, Timeout
from kubeling.machinery.identities import NODE_GROUP, NODE_PREFIX, kubelet_server_name
from kubeling.machinery.objects import Object, dig, name_of
from kubeling.machinery.resources import SIGNING_REQUESTS, Resource
from kubeling.pki.certificates import load_key, new_key, subject_of
from kubeling.pki.signing_requests import KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER

_PATIENCE_SECONDS = 30


async def request_certificate(client: HttpsClient, node: str, *, serving: bool) -> bytes:
    """Returns a client or a serving certificate with its new key, as PEM. Raises ApiError."""
    key, subject = new_key(), subject_of(NODE_PREFIX + node, [NODE_GROUP])
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    if serving:
        names = x509.SubjectAlternativeName([x509.DNSName(kubelet_server_name(node))])
        builder = builder.add_extension(names, critical=False)
    pem = builder.sign(load_key(key), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    spec = {
        "signerName": KUBELET_SERVING_SIGNER if serving else KUBELET_CLIENT_SIGNER,
        "usages": ["digital signature", "server auth" if serving else "client auth"],
        "request": base64.b64encode(pem).decode(),
    }
    request = {"metadata": {"generateName": "csr-"}, "spec": spec}
    asked = await client.create(SIGNING_REQUESTS, request)
    return await _issued(client, name_of(asked)) + key


async def _issued(client: HttpsClient, name: str) -> bytes:
    def has_answer(csr: Object) -> bool:
        refused = any(each["type"] in ("Denied", "Failed") for each in conditions_of(csr))
        return refused or "certificate" in csr["status"]

    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            csr = await wait_for_object(client, SIGNING_REQUESTS, name, has_answer)
    except TimeoutError:
        why = "the controllers that approve and sign must be running"
        raise Timeout(f"the signing request {name} got no answer; {why}") from None
    if not (certificate := dig(csr, "status", "certificate")):
        raise Forbidden(f"the signing request {name} was refused")
    return base64.b64decode(certificate)


async def wait_for_object(
    client: HttpsClient, resource: Resource, name: str, holds: Callable[[Object], bool]
) -> Object:
    """Watches one object that has no namespace, and returns it once `holds` is true of it."""
    copy, changed = Informer(resource), asyncio.Event()
    copy.on_change(lambda *_: changed.set())
    stop = await client.follow_some(named(resource, ("", name)), copy)
    try:
        while not ((obj := copy.get(("", name))) and holds(obj)):
            changed.clear()
            await changed.wait()
        return obj
    finally:
        stop()
