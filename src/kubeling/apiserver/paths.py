"""The paths that name no resource: health, version, discovery and OpenAPI."""

import platform

from kubeling.apiserver.call import Call
from kubeling.apiserver.discovery import discovery_document
from kubeling.apiserver.openapi import openapi_document
from kubeling.apiserver.replies import negotiate, reply, text_reply
from kubeling.model import errors
from kubeling.model.machine import architecture, operating_system
from kubeling.model.objects import Object
from kubeling.model.version import GIT_VERSION, MAJOR, MINOR
from kubeling.transport.messages import HttpResponse


async def serve_path(call: Call) -> HttpResponse:
    kinds, parts = call.registry.kinds, call.access.path.strip("/").split("/")
    document: Object | None
    match parts:
        case ["healthz" | "livez" | "readyz"]:
            return text_reply("ok")
        case ["version"]:
            document = _version()
        case ["api" | "apis", *_]:
            document = discovery_document(kinds, parts, call.http.header("host"))
        case ["openapi", "v3", *rest]:
            document = openapi_document(kinds, rest)
        case _:
            return text_reply("404 page not found\n", 404)
    if document is None:
        raise errors.no_such_path()
    if call.access.verb not in ("get", "head"):
        raise errors.method_not_allowed()
    return reply(document, media=negotiate(call.http.header("accept")).media)


def _version() -> Object:
    return {
        "major": MAJOR,
        "minor": MINOR,
        "emulationMajor": MAJOR,
        "emulationMinor": MINOR,
        "minCompatibilityMajor": MAJOR,
        "minCompatibilityMinor": str(int(MINOR) - 1),
        "gitVersion": GIT_VERSION,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{operating_system()}/{architecture()}",
    }
