"""The user names and groups that Kubernetes reserves for service accounts and nodes."""

from kubeling.model import names
from kubeling.model.objects import Key
from kubeling.model.users import User

NODE_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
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
    if not user_name.startswith(_ACCOUNT_PREFIX):
        return None
    namespace, _, name = user_name.removeprefix(_ACCOUNT_PREFIX).partition(":")
    return None if names.dns_label(namespace) or names.dns_subdomain(name) else (namespace, name)


def node_name_of(user: User) -> str | None:
    """None for a user who is no node. The name itself may be empty."""
    if user.name.startswith(NODE_PREFIX) and NODE_GROUP in user.groups:
        return user.name.removeprefix(NODE_PREFIX)
    return None
