"""Asks a definition's conversion webhook for objects in another version.

If `v1` has `host` and `port` where `v1beta1` had `hostPort`, only the author's own code can convert
between them. It gets the objects in a ConversionReview, and must return the same objects in the
same order. It is called on reads too, so while it is down, no object can be read in any version but
its own.

A simulated pod is not called. With a script or `--pretend`, only the `apiVersion` is changed.

Upstream: `webhookConverter`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/conversion.
"""

from typing import Any

import msgspec

from kubeling.machinery.errors import ApiError
from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Object, dig, with_metadata
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import decode
from kubeling.registry.rest.outbound import webhook_target
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.simulated_servers import simulated_server
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_annotations, check_labels
from kubeling.rules.pretence import SimulatedServer
from kubeling.transport.client import Unreachable

REVIEW_VERSIONS = ("v1", "v1beta1")
_SECONDS = 30
_HEADERS = [("Content-Type", "application/json"), ("Accept", "application/json, */*")]


async def convert_by_webhook(
    registry: Registry, webhook: Object, objects: list[Object], api_version: str
) -> list[Object]:
    try:
        if server := simulated_server(registry, webhook["clientConfig"].get("service")):
            return _passed_through(registry, server, objects, api_version)
        return await _call(registry, webhook, objects, api_version)
    except (Unreachable, ValueError, RecursionError) as error:
        source = f"{objects[0]['apiVersion']}, Kind={objects[0]['kind']}"
        raise ApiError(f"conversion webhook for {source} failed: {error}") from None


def _passed_through(
    registry: Registry, server: SimulatedServer, objects: list[Object], api_version: str
) -> list[Object]:
    """A script that denies converts too, or no request would get as far as the denial."""
    if server.webhook == "fail":
        raise Unreachable(server.message)
    if not server.webhook:
        if not registry.pretence.is_wanted:
            raise Unreachable(server.silence)
        kind = f"{objects[0]['kind']}.{api_version.partition('/')[0]}"
        registry.pretence.record(f"conversion webhook of {kind}: passed objects through")
    return [obj | {"apiVersion": api_version} for obj in objects]


async def _call(
    registry: Registry, webhook: Object, objects: list[Object], api_version: str
) -> list[Object]:
    version = next(v for v in webhook["conversionReviewVersions"] if v in REVIEW_VERSIONS)
    uid = generate_uid(registry.random)
    review = {
        "kind": "ConversionReview",
        "apiVersion": f"apiextensions.k8s.io/{version}",
        "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects},
    }
    target = webhook_target(registry, webhook["clientConfig"])
    body = msgspec.json.encode(review)
    code, reply = await registry.http.fetch("POST", target, _HEADERS, body, seconds=_SECONDS)
    if not 200 <= code < 300:
        raise ValueError(f"the server answered with status {code}")
    converted = _converted_objects(review, msgspec.json.decode(reply))
    return [_accepted(*pair, api_version) for pair in zip(objects, converted, strict=True)]


def _converted_objects(review: Object, reply: Any) -> list[Any]:
    request, response = review["request"], dig(reply, "response")
    if not isinstance(response, dict):
        raise ValueError("no response provided")
    if review["apiVersion"].endswith("/v1"):
        if any(reply.get(name) != review[name] for name in ("apiVersion", "kind")):
            expected = f"{review['apiVersion']}, Kind=ConversionReview"
            raise ValueError(f"expected webhook response of {expected}")
        if (uid := response.get("uid", "")) != request["uid"]:
            raise ValueError(f'expected response.uid="{request["uid"]}", got "{uid}"')
    if (status := dig(response, "result", "status", default="")) != "Success":
        fallback = f"response.result.status was '{status}', not 'Success'"
        raise ValueError(dig(response, "result", "message") or fallback)
    converted = response.get("convertedObjects") or []
    if not isinstance(converted, list):
        raise ValueError("convertedObjects is not a list")
    if len(converted) != len(request["objects"]):
        raise ValueError(f"returned {len(converted)} objects, expected {len(request['objects'])}")
    return converted


def _accepted(original: Object, converted: Any, api_version: str) -> Object:
    """Of the metadata, a webhook may change the labels and annotations alone."""
    for name, expected in (("apiVersion", api_version), ("kind", original["kind"])):
        if (received := dig(converted, name)) != expected:
            raise ValueError(f"invalid {name} (expected {expected}, received {received})")
    meta = Field(decode(type_named("meta.v1.ObjectMeta"), converted.get("metadata"))[0])
    for name in ("name", "namespace", "uid"):
        if meta[name].value != (before := original["metadata"].get(name)):
            raise ValueError(f"must have the same {name}: {before} != {meta[name].value}")
    check_labels(meta["labels"])
    check_annotations(meta["annotations"])
    if meta.found:
        raise ValueError(f"invalid metadata: {meta.found[0]}")
    return with_metadata(
        converted | {"metadata": original["metadata"]},
        labels=meta["labels"].value,
        annotations=meta["annotations"].value,
    )
