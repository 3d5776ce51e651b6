"""TLS contexts for servers and clients, made from PEM bytes in memory.

A Kubernetes server asks every client for a certificate but does not insist, because a client may
bring a token instead. A client trusts the one authority that its kubeconfig or `caBundle` names.
Python's defaults are stricter than Go's in two ways, which `verifying_context` undoes.
"""

import ssl

from kubeling.transport.client_certificates import ServerContext
from kubeling.transport.pem_files import as_file


def server_context(identity_pem: bytes, client_ca_pem: bytes) -> ServerContext:
    """Asks for a client certificate, but leaves it to the handler to refuse a peer without one."""
    context = ServerContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.num_tickets = 1  # as Go sends. Each adds to the handshake, and resuming earns a new one
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.trust(client_ca_pem)
    load_identity(context, identity_pem)
    return context


def load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    """Gives the context its own certificate and key."""
    with as_file(pem) as path:
        context.load_cert_chain(path)


def client_context(authority_pem: bytes | None, identity_pem: bytes = b"") -> ssl.SSLContext:
    """If `authority_pem` is None, the certificate of the server is not checked."""
    if authority_pem is None:
        context = unverified_context()
    else:
        context = verifying_context(authority_pem.decode())
    if identity_pem:
        load_identity(context, identity_pem)
    return context


def verifying_context(authorities_pem: str | None) -> ssl.SSLContext:
    """Trusts these authorities, or the machine's own if `authorities_pem` is None."""
    context = ssl.create_default_context(cadata=authorities_pem)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts what that would refuse
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate can be trusted
    return context


def unverified_context() -> ssl.SSLContext:
    """For a server whose owner has asked that its certificate not be checked."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
