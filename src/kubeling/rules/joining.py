"""What the API server and a machine that joins it agree on: bootstrap tokens, and two paths.

A new machine has no certificate yet. It first proves itself with a short token, `id.secret`, that
the cluster keeps in a Secret of `kube-system`.

Upstream: staging/src/k8s.io/cluster-bootstrap. The paths under `/kubeling` are our own.
"""

import base64
import re

from kubeling.machinery.objects import Object
from kubeling.machinery.times import parse_timestamp

NODE_VIEW = "/kubeling/node"
"""Serves a joined node the cluster's settings. Below it is what the node's network watches."""

TOKEN_NAMESPACE, TOKEN_TYPE = "kube-system", "bootstrap.kubernetes.io/token"
TOKEN_FORM = re.compile(r"([a-z0-9]{6})\.([a-z0-9]{16})")
BOOTSTRAPPERS = "system:bootstrappers"

KEYS_PATH, NEW_CONTROL_PLANES = "/kubeling/keys", f"{BOOTSTRAPPERS}:kubeling:control-plane"
"""Where a control plane that joins gets the cluster's keys, and the one group that may ask."""


def token_secret_name(token_id: str) -> str:
    return f"bootstrap-token-{token_id}"


def token_fields(secret: Object) -> dict[str, str]:
    """The decoded data of a Secret. Empty if it is no bootstrap token."""
    data = secret.get("data", {}) if secret.get("type") == TOKEN_TYPE else {}
    return {
        key: base64.b64decode(text or "").decode(errors="replace") for key, text in data.items()
    }


def has_expired(fields: dict[str, str], now: float) -> bool:
    """A token without an expiration never expires, and one with an unreadable one has."""
    try:
        return bool(text := fields.get("expiration", "")) and parse_timestamp(text) <= now
    except ValueError:
        return True
