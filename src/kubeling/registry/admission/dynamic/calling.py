"""One call to an admission webhook: the review that goes out, and the response that comes back.

A webhook that says no has answered, and its refusal stands. One that cannot be reached, is too slow
or talks nonsense has not. That is `CallFailed`, which `failurePolicy: Ignore` forgives.

A simulated pod is not called. Its script gives the response, or `--pretend` does.

Upstream: `VerifyAdmissionResponse`, in
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/request.
"""

import base64

from kubeling.machinery.encoding.json_text import parse_json
from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Object, canonical
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import decode
from kubeling.registry.kinds.admissionregistration.webhooks import REVIEW_VERSIONS
from kubeling.registry.rest.outbound import webhook_target
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.simulated_servers import simulated_server
from kubeling.rules.pretence import SimulatedServer
from kubeling.transport.client import Unreachable

_HEADERS = (("Content-Type", "application/json"), ("Accept", "application/json, */*"))
_LONGEST_QUOTE = 2048


class CallFailed(Exception):
    """The webhook gave no verdict, so its failure policy decides."""


async def call(registry: Registry, webhook: Object, request: Object, *, mutating: bool) -> Object:
    """Returns the AdmissionResponse, with its `patch` parsed."""
    if server := simulated_server(registry, webhook["clientConfig"].get("service")):
        return _simulated_response(registry, webhook, server, mutating=mutating)
    version = next(v for v in webhook["admissionReviewVersions"] if v in REVIEW_VERSIONS)
    review = {
        "kind": "AdmissionReview",
        "apiVersion": f"admission.k8s.io/{version}",
        "request": {"uid": generate_uid(registry.random)} | request,
    }
    try:
        reply = await _post(registry, webhook, review)
    except (Unreachable, ValueError) as error:
        raise CallFailed(f"failed to call webhook: {error}") from None
    if "response" not in reply:
        raise CallFailed("received invalid webhook response: webhook response was absent")
    if version == "v1" and (flaw := _flaw(review, reply, mutating)):
        raise CallFailed(f"received invalid webhook response: {flaw}")
    response: Object = reply["response"]
    try:
        text = base64.b64decode(response.get("patch", "")) if mutating else b""
        patch = parse_json(text)[0] if response["allowed"] and text not in (b"", b"null") else []
        if not isinstance(patch, list) or not all(isinstance(step, dict) for step in patch):
            raise ValueError("a JSON patch must be a list of operations")
    except ValueError as error:
        raise CallFailed(f"received undecodable patch in webhook response: {error}") from None
    return response | {"patch": patch}


def _simulated_response(
    registry: Registry, webhook: Object, server: SimulatedServer, *, mutating: bool
) -> Object:
    admitted = {"allowed": True, "patch": []}
    match server.webhook:
        case "admit":
            return admitted
        case "deny":
            return {"allowed": False, "status": {"message": server.message, "code": 403}}
        case "fail":
            raise CallFailed(f"failed to call webhook: {_server_error(server.message)}")
    if not registry.pretence.is_wanted:
        service = webhook["clientConfig"]["service"]
        origin = f"{service['name']}.{service['namespace']}.svc:{service['port']}"
        url = f"https://{origin}{service.get('path', '/')}?timeout={webhook['timeoutSeconds']}s"
        raise CallFailed(f'failed to call webhook: Post "{url}": {server.silence}')
    name = f'{"mutating" if mutating else "validating"} webhook "{webhook["name"]}"'
    registry.pretence.record(f"{name}: admitted requests unchanged")
    warning = f"pretended that {name} admits this unchanged, since its pod is simulated"
    return admitted | {"warnings": [warning]}


def _server_error(words: str) -> str:
    return f'an error on the server ("{words}") has prevented the request from succeeding'


async def _post(registry: Registry, webhook: Object, review: Object) -> Object:
    seconds = webhook["timeoutSeconds"]
    target = webhook_target(registry, webhook["clientConfig"])
    target = target._replace(url=f"{target.url.rstrip('?#')}?timeout={seconds}s")
    sent = canonical(review)
    try:
        code, body = await registry.http.fetch("POST", target, _HEADERS, sent, seconds=seconds)
    except Unreachable as error:
        raise Unreachable(f'Post "{target.url}": {error}') from None
    if code == 404:
        raise Unreachable("the server could not find the requested resource")
    if not 200 <= code <= 206:
        quote = body[:_LONGEST_QUOTE].decode(errors="replace").strip()
        raise Unreachable(_server_error(quote))
    reply = parse_json(body)[0]
    if not isinstance(reply, dict):
        raise ValueError("the reply is not a JSON object")
    review_type = type_named("admission.v1.AdmissionReview")
    known: Object = decode(review_type, reply | {"request": None}, None)[0]
    return known


def _flaw(review: Object, reply: Object, mutating: bool) -> str | None:
    """What is wrong with the reply, if anything. A `v1beta1` webhook is not held to these rules."""
    response, uid = reply["response"], review["request"]["uid"]
    if response["uid"] != uid:
        return f'expected response.uid="{uid}", got "{response["uid"]}"'
    version, kind = reply.get("apiVersion", "/"), reply.get("kind", "")
    if (version, kind) != (review["apiVersion"], review["kind"]):
        expected = f"{review['apiVersion']}, Kind={review['kind']}"
        return f"expected webhook response of {expected}, got {version}, Kind={kind}"
    present = [name for name in ("patch", "patchType") if response.get(name)]
    if present and not mutating:
        return f"validating webhook may not return response.{present[0]}"
    if len(present) == 1:
        absent = "patchType" if present == ["patch"] else "patch"
        return f"webhook returned response.{present[0]} but not response.{absent}"
    if present and response["patchType"] != "JSONPatch":
        return f'unsupported patch type "{response["patchType"]}"'
    return None
