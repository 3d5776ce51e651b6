"""The cluster's keys and certificates. Nothing here does I/O.

In Kubernetes a user is not an object. A client certificate that the cluster's authority has signed
is a user: its common name is the user's name, and its organizations are the groups. A token that
the cluster's other key has signed is a ServiceAccount. This package makes and reads both.

`cryptography` is slow to import, and a start is mostly imports. So keys and certificates are passed
around as PEM bytes, and `keys.py`, `authority.py` and `issuer.py` do not import it.

Read those three first. `certificates.py` and `usages.py` do the work, `signing_requests.py` reads
what users ask to have signed, and `tokens.py` signs tokens.

Upstream: kubeadm makes a cluster's certificates, in cmd/kubeadm/app/phases/certs, and
`CertificateAuthority` signs later ones, in pkg/controller/certificates/authority.
Differs: one authority signs for clients, servers and the front proxy, and every key that Kubeling
makes is on the curve P-256.
"""
