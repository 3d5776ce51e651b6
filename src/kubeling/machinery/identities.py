"""How service accounts, nodes and certificates are named as users.

Kubernetes has no User object. A user is a name and some groups, and conventions give them meaning:
`system:serviceaccount:NAMESPACE:NAME` is an account, and `system:node:NAME` in the group
`system:nodes` is a kubelet. Those who issue credentials and those who check them must agree on
these, so they are written down once.

Upstream: `MakeUsername` and `SplitUsername`, in
staging/src/k8s.io/apiserver/pkg/authentication/serviceaccount, and `NodeIdentity`, in
pkg/auth/nodeidentifier.
"""

import hashlib
from collections.abc import Iterable, Sequence

from kubeling.machinery import names
from kubeling.machinery.field_errors import shown
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.users import ANONYMOUS, AUTHENTICATED, User

CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"
_UID_ATTRIBUTE = "1.3.6.1.4.1.57683.2"

CERTIFIED_NODE = "kubeling.io/serving-certificate"
"""On a Node: its kubelet shows a certificate of the cluster's for `kubelet_server_name`."""
NODE_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
NODE_LEASE_NAMESPACE = "kube-node-lease"
_ACCOUNT_PREFIX = "system:serviceaccount:"

TOKEN_SECRET_TYPE = "kubernetes.io/service-account-token"
ACCOUNT_NAME = "kubernetes.io/service-account.name"
ACCOUNT_UID = "kubernetes.io/service-account.uid"
"""The annotations by which a token Secret names its account."""
LEGACY_ISSUER = "kubernetes/serviceaccount"
LEGACY_CLAIM = "kubernetes.io/serviceaccount/"
"""Begins the name of each private claim of a Secret's token."""
ROOT_CA_CONFIG_MAP = "kube-root-ca.crt"
ENFORCE_ANNOTATION = "kubernetes.io/enforce-mountable-secrets"
"""On an account: its pods may use only the secrets that it lists."""


def account_user_name(namespace: str, name: str) -> str:
    return f"{_ACCOUNT_PREFIX}{namespace}:{name}"


def account_groups(namespace: str) -> tuple[str, ...]:
    return "system:serviceaccounts", f"system:serviceaccounts:{namespace}"


def account_of(user_name: str) -> Key | None:
    """The namespace and name of the service account that a user name stands for, if any."""
    if not user_name.startswith(_ACCOUNT_PREFIX):
        return None
    namespace, _, name = user_name.removeprefix(_ACCOUNT_PREFIX).partition(":")
    return None if names.dns_label(namespace) or names.dns_subdomain(name) else (namespace, name)


def node_name_of(user: User) -> str | None:
    """The node whose kubelet the user is, or None. The name itself may be empty."""
    if user.name.startswith(NODE_PREFIX) and NODE_GROUP in user.groups:
        return user.name.removeprefix(NODE_PREFIX)
    return None


def kubelet_server_name(node: str) -> str:
    """The name in a kubelet's serving certificate.

    The certificate has no address, since a node reports its own and might name the API server's.
    """
    return f"{node}.node.kubeling.internal"


def certified_user(certificate: Object | None, der: bytes | None) -> User | None:
    """The user of a client certificate: its common name, with its organizations as groups.

    It is given as `ssl` parses it, which is None unless it is verified, and as it was sent.
    """
    if not certificate or not der:
        return None
    subject = [pair for part in certificate["subject"] for pair in part]
    attributes = dict(subject)
    if not (name := attributes.get("commonName")):
        return None
    groups = [value for attribute, value in subject if attribute == "organizationName"]
    extra = {CREDENTIAL_ID: (f"X509SHA256={hashlib.sha256(der).hexdigest()}",)}
    uid = attributes.get(_UID_ATTRIBUTE, "")
    return User(name, with_authentication_group(name, groups), uid, extra)


def user_fields(user: User, name_field: str = "username") -> Object:
    """A user as reviews and signing requests spell one. `user_from` is the reverse."""
    extra = {key: list(values) for key, values in user.extra.items()}
    given = {name_field: user.name, "uid": user.uid, "groups": list(user.groups), "extra": extra}
    return {field: value for field, value in given.items() if value}


def user_from(fields: Object, name_field: str = "username") -> User:
    extra = {key: tuple(values or ()) for key, values in fields.get("extra", {}).items()}
    groups = tuple(fields.get("groups", ()))
    return User(fields.get(name_field, ""), groups, fields.get("uid", ""), extra)


def go_list(texts: Iterable[str]) -> str:
    """A list of strings as Go quotes it in a message: `["a" "b"]`."""
    return f"[{' '.join(map(shown, texts))}]"


def with_authentication_group(user_name: str, groups: Sequence[str]) -> tuple[str, ...]:
    """The groups, with `system:authenticated` or `system:unauthenticated` if that is missing."""
    if user_name == ANONYMOUS.name:
        return (*groups, *(group for group in ANONYMOUS.groups if group not in groups))
    stated = AUTHENTICATED in groups or ANONYMOUS.groups[0] in groups
    return tuple(groups) if stated else (*groups, AUTHENTICATED)
