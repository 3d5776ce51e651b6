"""Join tokens: where a cluster is, how to know it, and proof that the bearer may join it."""

import contextlib
import ipaddress
import re
import secrets
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from kubeling.client.protocol import Client
from kubeling.machinery.errors import AlreadyExists, NotFound
from kubeling.machinery.identities import NODE_GROUP, ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.resources import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    Resource,
)
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import timestamp
from kubeling.machinery.users import ANONYMOUS
from kubeling.rules import joining

NEW_NODES = f"{joining.BOOTSTRAPPERS}:kubeling:node"
PUBLIC_NAMESPACE = "kube-public"

_ADDRESS_FORM = re.compile(r"(?:[a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")
_APPROVAL = "system:certificates.k8s.io:certificatesigningrequests"
_ALPHABET = string.ascii_lowercase + string.digits


class JoinToken(NamedTuple):
    """Written `BEARER@HOST:PORT,...@PIN`."""

    bearer: str
    """An ordinary bootstrap token, which Kubernetes' own kubelet takes too."""
    servers: list[str]
    pin: str
    """The fingerprint of the cluster's authority."""

    @classmethod
    def parse(cls, text: str) -> Self:
        bearer, listed, pin = (*text.strip().split("@", 2), "", "")[:3]
        if not (
            joining.TOKEN_FORM.fullmatch(bearer)
            and all(map(is_address, listed.split(",")))
            and re.fullmatch("[0-9a-f]{64}", pin)
        ):
            raise SetupError(
                "that is not a whole token; copy the line that `kubeling token` prints"
            )
        return cls(bearer, [f"https://{address}" for address in listed.split(",")], pin)

    def __str__(self) -> str:
        listed = ",".join(url.removeprefix("https://") for url in self.servers)
        return f"{self.bearer}@{listed}@{self.pin}"


def is_address(text: str) -> bool:
    return bool(_ADDRESS_FORM.fullmatch(text)) and 0 < int(text.rpartition(":")[2]) < 65536


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def create_bearer(client: Client, now: float, seconds: float, groups: Sequence[str]) -> str:
    """Also grants what joining takes, so that a cluster that nobody joins grants none of it."""
    for resource, obj in _grants():
        with contextlib.suppress(AlreadyExists):
            await client.create(resource, obj)
    await _remove_expired(client, now)
    token_id, password = ("".join(secrets.choice(_ALPHABET) for _ in range(n)) for n in (6, 16))
    meta = {"name": joining.token_secret_name(token_id), "namespace": joining.TOKEN_NAMESPACE}
    fields = {
        "token-id": token_id,
        "token-secret": password,
        "expiration": timestamp(now + seconds),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": ",".join(groups),
    }
    await client.create(
        SECRETS, {"metadata": meta, "type": joining.TOKEN_TYPE, "stringData": fields}
    )
    return f"{token_id}.{password}"


async def _remove_expired(client: Client, now: float) -> None:
    tokens = await client.list(
        SECRETS, joining.TOKEN_NAMESPACE, fields=f"type={joining.TOKEN_TYPE}"
    )
    for secret in tokens:
        if joining.has_expired(joining.token_fields(secret), now):
            with contextlib.suppress(NotFound):
                await client.delete(SECRETS, key_of(secret))


def _grants() -> Iterator[tuple[Resource, Object]]:
    view = {"verbs": ["get"], "nonResourceURLs": [joining.NODE_VIEW, f"{joining.NODE_VIEW}/*"]}
    yield CLUSTER_ROLES, {"metadata": {"name": "kubeling:node-view"}, "rules": [view]}
    keys = {"verbs": ["post"], "nonResourceURLs": [joining.KEYS_PATH]}
    yield CLUSTER_ROLES, {"metadata": {"name": "kubeling:key-fetcher"}, "rules": [keys]}
    for name, role, group in (
        ("control-plane-bootstrap", "kubeling:key-fetcher", joining.NEW_CONTROL_PLANES),
        ("node-bootstrap", "system:node-bootstrapper", NEW_NODES),
        ("node-approval", f"{_APPROVAL}:nodeclient", NEW_NODES),
        ("node-renewal", f"{_APPROVAL}:selfnodeclient", NODE_GROUP),
        ("node-view", "kubeling:node-view", NODE_GROUP),
    ):
        meta = {"name": f"kubeling:{name}"}
        yield CLUSTER_ROLE_BINDINGS, _binding(meta, "ClusterRole", role, group)
    # A token is sent only to a server that has proved itself, so anybody may fetch the authority.
    meta = {"name": "kubeling:authority-reader", "namespace": PUBLIC_NAMESPACE}
    rule = {"verbs": ["get"], "apiGroups": [""], "resources": ["configmaps"]}
    yield ROLES, {"metadata": meta, "rules": [rule | {"resourceNames": [ROOT_CA_CONFIG_MAP]}]}
    yield ROLE_BINDINGS, _binding(meta, "Role", meta["name"], ANONYMOUS.groups[0])


def _binding(meta: Object, kind: str, role: str, group: str) -> Object:
    subjects = [{"kind": "Group", "name": group}]
    return {"metadata": meta, "roleRef": {"kind": kind, "name": role}, "subjects": subjects}
