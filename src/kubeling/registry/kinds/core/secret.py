"""Secret: like a ConfigMap, but for credentials, and with a type that demands certain keys.

`stringData` is only a convenience for writers: it is encoded into `data`, and never stored.

Upstream: pkg/registry/core/secret/strategy.go; ValidateSecret, in
pkg/apis/core/validation/validation.go.
"""

import base64
import json

from kubeling.machinery.objects import EMPTY, Object, dig, filled, updated
from kubeling.machinery.resources import SECRETS
from kubeling.registry.kinds.core import config_map
from kubeling.registry.rest.columns import AGE, NAME, Column, count_of, value_at
from kubeling.registry.rest.kind import Kind, Request, text_fields
from kubeling.registry.validation.checks import Field

_REQUIRED_KEYS = {
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
}


def _default(secret: Object) -> Object:
    if text := secret.get("stringData"):
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in text.items()}
        secret = updated(secret, stringData=None, data=secret.get("data", EMPTY) | encoded)
    return filled(secret, type="Opaque")


def _prepare(secret: Object, _: Object | None, request: Request) -> Object:
    if secret["type"] == "kubernetes.io/tls":
        from kubeling.registry.kinds.core.key_pairs import key_pair_warning

        parts = (dig(secret, "data", key, default="") for key in ("tls.crt", "tls.key"))
        if warning := key_pair_warning(*map(base64.b64decode, parts)):
            request.warnings.append(warning)
    return secret


def _validate(secret: Field) -> None:
    data = secret["data"]
    config_map.check_keys(data)
    if (
        sum(config_map.decoded_size(entry.value) for _, entry in data.entries())
        > config_map.MAX_DATA_BYTES
    ):
        data.too_long(config_map.MAX_DATA_BYTES)
    _check_contents(secret, secret["type"].immutable().value)
    config_map.check_frozen(secret, "data")


def _check_contents(secret: Field, type_: str) -> None:
    data, keys = secret["data"], secret["data"].value or EMPTY
    for key in _REQUIRED_KEYS.get(type_, ()):
        if key not in keys or (key == "ssh-privatekey" and not keys[key]):
            data.key(key).missing()
        elif key.startswith(".docker") and not _is_json_object(keys[key]):
            data.key(key).holding("<secret contents redacted>").invalid("must be a JSON object")
    if type_ == "kubernetes.io/basic-auth" and not keys.keys() & {"username", "password"}:
        data.key("username").missing()
        data.key("password").missing()
    if type_ == "kubernetes.io/service-account-token":
        secret["metadata"]["annotations"].key("kubernetes.io/service-account.name").required()


def _is_json_object(encoded: str | None) -> bool:
    try:
        return isinstance(json.loads(base64.b64decode(encoded or "")), dict | None)
    except (ValueError, RecursionError):
        return False


SECRET = Kind(
    SECRETS,
    defaults={"core.v1.Secret": _default},
    prepare=_prepare,
    validate=_validate,
    selectable=text_fields("type"),
    columns=[NAME, Column("Type", value_at("type")), Column("Data", count_of("data")), AGE],
)
