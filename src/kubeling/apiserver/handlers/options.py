"""The options of each verb, such as `?dryRun=All` or `?limit=500`, read from the query.

Upstream: ListOptions, CreateOptions and their like, in
staging/src/k8s.io/apimachinery/pkg/apis/meta/v1.
"""

from typing import Any

from kubeling.apiserver.bodies import media_type, parse_object
from kubeling.apiserver.call import Call
from kubeling.apiserver.routes import is_set, optional_flag
from kubeling.machinery import errors
from kubeling.machinery.objects import filled
from kubeling.machinery.patch import PatchType
from kubeling.machinery.schema.catalog import type_named
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.list_options import ListOptions
from kubeling.registry.validation.checks import Field

_LONGEST_MANAGER = 128


def list_options(call: Call) -> ListOptions:
    http, parameter = call.http, call.http.parameter
    call.number("timeoutSeconds")  # only a watch has use for it, but all refuse a bad one
    return ListOptions(
        labels=parameter("labelSelector"),
        fields=parameter("fieldSelector"),
        resource_version=parameter("resourceVersion"),
        match=parameter("resourceVersionMatch"),
        limit=call.number("limit") or 0,
        continue_token=parameter("continue"),
        initial_events=optional_flag(http, "sendInitialEvents"),
        bookmarks=is_set(http, "allowWatchBookmarks"),
    )


def read_write_options(call: Call, request: Request) -> None:
    """Sets the request's manager, field validation and dry run.

    Without `fieldManager`, the manager is the User-Agent up to its first slash.
    """
    http = call.http
    given = {name: http.parameter(name) for name in ("fieldManager", "fieldValidation")}
    if http.query or call.attributes.verb == "patch":
        _check_write_options(call, given)
    agent = http.header("user-agent").partition("/")[0]
    agent = agent if agent.isprintable() else "".join(filter(str.isprintable, agent))
    request.manager = given["fieldManager"] or agent[:_LONGEST_MANAGER]
    request.field_validation = given["fieldValidation"] or "Warn"
    request.dry_run = "dryRun" in http.query


def _check_write_options(call: Call, given: dict[str, str]) -> None:
    http = call.http
    options = Field(given | {"dryRun": http.query.get("dryRun")})
    if call.attributes.verb == "patch":
        if media_type(http) == PatchType.APPLY:
            options["fieldManager"].required("is required for apply patch")
        elif "force" in http.query:
            options["force"].forbidden("may not be specified for non-apply patch")
    options["fieldManager"].max_bytes(_LONGEST_MANAGER)
    if not given["fieldManager"].isprintable():
        options["fieldManager"].invalid("invalid character, must be printable")
    options["fieldValidation"].one_of("", "Ignore", "Strict", "Warn")
    if set(options["dryRun"].value or ()) - {"All"}:
        options["dryRun"].unsupported("All")
    if options.found:
        raise errors.invalid_options(f"{call.attributes.verb.title()}Options", *options.found)


def delete_options(call: Call) -> Any:
    """The DeleteOptions, from the body if there is one and otherwise from the query."""
    http = call.http
    if http.body:
        body = parse_object(http, type_named("meta.v1.DeleteOptions"))[0]
        if isinstance(body, dict) and body.get("kind") not in (None, "", "DeleteOptions"):
            raise errors.BadRequest(f"a deletion takes DeleteOptions, not a {body['kind']}")
        if call.audit and isinstance(body, dict):
            call.audit.note_delete_options(body)
        return body
    return filled(
        {},
        gracePeriodSeconds=call.number("gracePeriodSeconds"),
        propagationPolicy=http.parameter("propagationPolicy") or None,
        orphanDependents=optional_flag(http, "orphanDependents"),
        dryRun=http.query.get("dryRun"),
    )
