"""Parses the body of a request as JSON, YAML or protobuf, by its content type.

The result is plain values. The registry checks them against the kind's schema.

Upstream: NegotiateInputSerializer, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers/negotiation.
"""

from collections.abc import Sequence
from typing import Any

from kubeling.machinery.encoding.json_text import Duplicate, parse_json
from kubeling.machinery.encoding.protobuf import parse_protobuf
from kubeling.machinery.errors import BadRequest, UnsupportedMediaType
from kubeling.machinery.schema.catalog import SchemaType
from kubeling.machinery.sharing import share_parts
from kubeling.transport.messages import HttpRequest

JSON, YAML = "application/json", "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MAX_YAML_NODES = 200_000
"""YAML is slow to read, and all other requests wait meanwhile."""
Parsed = tuple[Any, list[Duplicate]]
"""The value, and the keys that the body gave twice."""


def media_type(http: HttpRequest) -> str:
    return http.header("content-type").partition(";")[0].strip().lower()


def content_type(http: HttpRequest, accepted: Sequence[str], default: str = "") -> str:
    """The request's media type. Raises 415 unless it is one of those accepted."""
    given = media_type(http) or default
    if given not in accepted:
        raise UnsupportedMediaType(
            "the body of the request was in an unknown format - accepted media types include: "
            + ", ".join(accepted)
        )
    return given


def parse_object(http: HttpRequest, protobuf_type: SchemaType | None) -> Parsed:
    """Reads a whole object. It may be protobuf only if there is a type to read that by."""
    media = content_type(http, (JSON, YAML, PROTOBUF) if protobuf_type else (JSON, YAML), JSON)
    return _shared(*parse_body(http.body, media, protobuf_type))


def parse_configuration(body: bytes) -> Parsed:
    """Reads the body of an apply: YAML by name, but nearly always JSON, which is far quicker."""
    try:
        return _shared(*parse_json(body))
    except ValueError:
        return _shared(*parse_body(body, YAML))


def _shared(value: Any, duplicates: list[Duplicate]) -> Parsed:
    return (share_parts(value) if isinstance(value, dict) else value), duplicates


def parse_body(body: bytes, media: str, protobuf_type: SchemaType | None = None) -> Parsed:
    try:
        if media == PROTOBUF and protobuf_type:
            return parse_protobuf(body, protobuf_type), []
        if media == YAML:
            from kubeling.machinery.encoding.yaml_text import parse_yaml

            return next(parse_yaml(body, MAX_YAML_NODES), (None, []))
        return parse_json(body)
    except ValueError as error:
        raise BadRequest(f"the body of the request cannot be parsed: {error}") from None
