"""From what a client sent to an object of the right type, in wire form and with its defaults.

This is the first step of every write. A misspelt field is dropped, and `fieldValidation` decides
whether the client is warned of it or refused. The URL is what was authorized, so a body may not
name another object or namespace than the URL does.

Upstream: the decoding at the top of createHandler, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers/create.go.
"""

from collections import Counter
from typing import Any

from kubeling.machinery import errors, field_errors
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, canonical, dig, owners_of, same, with_metadata
from kubeling.machinery.schema.decoding import DecodeError, zero_of
from kubeling.registry.rest.kind import Kind, Request

_MOST_COMPLAINTS = 100


class UndecodableBody(BadRequest):
    """A body that does not fit its kind's schema, such as a string for `replicas`."""

    def __init__(self, kind: Kind, why: str, given: str = "") -> None:
        name, version = kind.resource.kind, kind.resource.version
        sent = f'{given or name} in version "{version}"'
        super().__init__(f"{sent} cannot be handled as a {name}: {why}")
        self.why = why


def read_body(request: Request, kind: Kind, body: Any, old: Object | None) -> Object:
    """Decodes and defaults a body. `old` is the object that it is to replace, if any."""
    if body is None and kind.built_in:
        body = {}  # Go decodes `null` as an object with nothing set
    try:
        obj, unknown = kind.read(_with_type(kind, body), old)
    except DecodeError as error:
        raise UndecodableBody(kind, str(error)) from None
    report_unknown_fields(request, kind, body, unknown)
    if kind.built_in:
        request.empty_lists = _empty_lists(zero_of(kind.schema), body)
        if old and dig(body, "metadata", "managedFields") == []:
            obj = with_metadata(obj, managedFields=[{}])  # both clear them, but only this decodes
    else:
        request.parts_with_floats = {
            name: body[name]
            for name in _written_parts(request, body)
            if _float_became_int(body[name], obj.get(name))
        }
        request.raises_generation = bool(request.parts_with_floats) and not request.subresource
    return completed(request, kind, obj, old)


def _empty_lists(zero: Object, body: Object) -> Object:
    """Of the fields that Go always writes out, such as a Role's `rules`, those given as `[]`."""
    found: Object = {}
    for name, unset in zero.items():
        given = body.get(name)
        if given == []:
            found[name] = given
        elif unset and given and type(unset) is dict and (below := _empty_lists(unset, given)):
            found[name] = below
    return found


def altered_parts(request: Request, body: Object, decoded: Object) -> list[str]:
    """The parts of a custom object's body that count for its generation, and that decoding changed.

    Kubernetes evens out some things only as it stores the object, after it has counted the
    generation: `1.0` for `1`, and a null or an unknown field that an apply let through.
    """
    if request.subresource:
        return []
    parts = _written_parts(request, body)
    return [name for name in parts if not (name in decoded and same(body[name], decoded[name]))]


def _written_parts(request: Request, body: Object) -> list[str]:
    """The parts of a custom object's body, other than its metadata, that the request stores."""
    if request.subresource:
        return ["status"] if "status" in body else []
    ignored = ("metadata", "status") if "status" in request.kind.subresource else ("metadata",)
    return [name for name in body if name not in ignored]


def with_floats_as_sent(request: Request, obj: Object) -> Object:
    """The object as validation sees it. `2.0` is stored as `2`, but is no number of replicas."""
    if not request.parts_with_floats:
        return obj
    restored: Object = _with_floats(request.parts_with_floats, obj)
    return restored


def _with_floats(sent: Any, decoded: Any) -> Any:
    if isinstance(sent, dict) and isinstance(decoded, dict):
        return {name: _with_floats(sent.get(name), part) for name, part in decoded.items()}
    if isinstance(sent, list) and isinstance(decoded, list) and len(sent) == len(decoded):
        return list(map(_with_floats, sent, decoded))
    return sent if type(sent) is float and sent == decoded else decoded


def _float_became_int(sent: Any, decoded: Any) -> bool:
    """Whether decoding made an integer of a number such as `1.0`."""
    if sent is decoded:
        return False
    if isinstance(sent, dict) and isinstance(decoded, dict):
        return any(_float_became_int(sent.get(name), part) for name, part in decoded.items())
    if isinstance(sent, list) and isinstance(decoded, list):
        return any(map(_float_became_int, sent, decoded))
    return type(sent) is float and type(decoded) is int


def report_unknown_fields(request: Request, kind: Kind, body: Object, unknown: list[str]) -> None:
    """Warns of unknown and duplicate fields, or refuses them, as `fieldValidation` asks."""
    complaints = _complaints(request, kind, body, unknown) if unknown or request.duplicates else []
    if complaints and request.field_validation == "Strict":
        raise UndecodableBody(kind, f"strict decoding error: {', '.join(complaints)}")
    if request.field_validation == "Warn":
        request.warnings += complaints


def completed(request: Request, kind: Kind, obj: Object, old: Object | None) -> Object:
    """A decoded object with its defaults, in the place that the request names."""
    if obj["metadata"].get("resourceVersion") == "0":  # Kubernetes' way to say "any"
        obj = with_metadata(obj, resourceVersion=None)
    return _in_place(request, kind.with_defaults(obj, old))


def _complaints(request: Request, kind: Kind, body: Object, unknown: list[str]) -> list[str]:
    """For a built-in kind they come in the order of the text, and else duplicates come first."""
    found = [*request.duplicates, *((path, f'unknown field "{path}"') for path in unknown)]
    del found[_MOST_COMPLAINTS:]
    if kind.built_in and request.duplicates:
        found.sort(key=lambda each: _position(body, each[0]))
    return [complaint for _, complaint in found]


def _position(value: Any, path: str) -> list[int]:
    """Where in the body a path leads, as far as it can be followed: a key may hold dots."""
    position = []
    for step in path.replace("]", "").replace("[", ".").split("."):
        if isinstance(value, list) and step.isdecimal() and int(step[:18]) < len(value):
            position.append(int(step[:18]))
            value = value[position[-1]]
        elif isinstance(value, dict) and step in value:
            position.append(list(value).index(step))
            value = value[step]
        else:
            break
    return position


def _with_type(kind: Kind, body: Any) -> Object:
    """The body with its kind's `apiVersion` and `kind`, which a built-in one may leave out."""
    if not isinstance(body, dict):
        raise UndecodableBody(kind, "the body is not an object")
    resource = kind.resource
    api_version, given = body.get("apiVersion"), body.get("kind")
    if (api_version, given) == (resource.api_version, resource.kind):
        return body
    if not kind.built_in and not given:
        raise BadRequest(f"Object 'Kind' is missing in '{canonical(body).decode()[:1024]}'")
    api_version = api_version or (resource.api_version if kind.built_in else "")
    if api_version not in (resource.api_version, *kind.older_versions):
        raise BadRequest(
            f"the API version in the data ({api_version}) does not match the expected API "
            f"version ({resource.api_version})"
        )
    if given and given != resource.kind:
        if not kind.built_in:
            problem = field_errors.invalid("kind", given, f"must be {resource.kind}")
            name = str(dig(body, "metadata", "name", default=""))
            raise errors.invalid(resource, name, [problem])
        raise UndecodableBody(kind, "it is of another kind", str(given))
    return body | resource.type_meta


def deduplicate_owners(request: Request, obj: Object, *, after_mutation: bool = False) -> Object:
    """Removes repeated owner references, with a warning."""
    owners = owners_of(obj)
    if len(owners) < 2:
        return obj
    distinct = list({canonical(each): each for each in owners}.values())
    if len(distinct) == len(owners):
        return obj
    when = " after mutating admission happens" if after_mutation else ""
    uids = Counter(each["uid"] for each in owners)
    repeated = ", ".join(uid for uid, count in uids.items() if count > 1)
    request.warnings.append(
        f".metadata.ownerReferences contains duplicate entries{when}; API server dedups owner "
        "references in 1.20+, and may reject such requests as early as 1.24; please fix your "
        f"requests; duplicate UID(s) observed: {repeated}"
    )
    return with_metadata(obj, ownerReferences=distinct)


def _in_place(request: Request, obj: Object) -> Object:
    """The object in the namespace, and of the name, that the URL gives."""
    meta = obj["metadata"]
    if request.name and meta.get("name") != request.name:
        raise BadRequest(
            f"the name of the object ({meta.get('name', '')}) does not match the name on the "
            f"URL ({request.name})"
        )
    if meta.get("namespace", "") == request.namespace:
        return obj
    if "namespace" in meta and request.namespace:
        raise BadRequest(
            "the namespace of the provided object does not match the namespace sent on the request"
        )
    return with_metadata(obj, namespace=request.namespace or None)
