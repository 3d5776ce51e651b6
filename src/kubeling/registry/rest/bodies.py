"""From what a client sent to an object of the right type, in wire form and with its defaults."""

from collections import Counter
from typing import Any

from kubeling.machinery import errors, field_errors
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, canonical, dig, owners_of, same, with_metadata
from kubeling.machinery.schema.decoding import DecodeError, zero_of
from kubeling.registry.rest.kind import Kind, Request

_MOST_COMPLAINTS = 100


class UndecodableBody(BadRequest):
    def __init__(self, kind: Kind, why: str, given: str = "") -> None:
        name, version = kind.resource.kind, kind.resource.version
        super().__init__(
            f'{given or name} in version "{version}" cannot be handled as a {name}: {why}'
        )
        self.why = why


def read_body(request: Request, kind: Kind, body: Any, old: Object | None) -> Object:
    try:
        obj, unknown = kind.read(_with_type(kind, body), old)
    except DecodeError as error:
        raise UndecodableBody(kind, str(error)) from None
    report_strays(request, kind, body, unknown)
    if kind.built_in:
        request.empty_lists = _empty_lists(zero_of(kind.schema), body)
        if old and dig(body, "metadata", "managedFields") == []:
            obj = with_metadata(obj, managedFields=[{}])  # both clear them, but only this decodes
    elif old:
        altered = altered_parts(request, body, obj)
        request.raises_generation = any(_lost_a_point(body[n], obj.get(n)) for n in altered)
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
    ignored = ("metadata", "status") if "status" in request.kind.subresource else ("metadata",)
    return [
        name
        for name, part in body.items()
        if name not in ignored and not (name in decoded and same(part, decoded[name]))
    ]


def _lost_a_point(sent: Any, decoded: Any) -> bool:
    """Whether decoding made an integer of a number such as `1.0`."""
    if isinstance(sent, dict) and isinstance(decoded, dict):
        return any(_lost_a_point(sent.get(name), part) for name, part in decoded.items())
    if isinstance(sent, list) and isinstance(decoded, list):
        return any(map(_lost_a_point, sent, decoded))
    return type(sent) is float and type(decoded) is int


def report_strays(request: Request, kind: Kind, body: Object, unknown: list[str]) -> None:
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
    """As far down as the path can be followed: a key may hold dots."""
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
            raise errors.invalid(
                resource, str(dig(body, "metadata", "name", default="")), [problem]
            )
        raise UndecodableBody(kind, "it is of another kind", str(given))
    return body | resource.type_meta


def owned_once(request: Request, obj: Object, *, mutated: bool = False) -> Object:
    """Without repeated owner references. `mutated`: admission has had its turn."""
    owners = owners_of(obj)
    if len(owners) < 2:
        return obj
    distinct = list({canonical(each): each for each in owners}.values())
    if len(distinct) == len(owners):
        return obj
    when = " after mutating admission happens" if mutated else ""
    uids = Counter(each["uid"] for each in owners)
    request.warnings.append(
        f".metadata.ownerReferences contains duplicate entries{when}; API server dedups owner "
        "references in 1.20+, and may reject such requests as early as 1.24; please fix your "
        "requests; "
        f"duplicate UID(s) observed: {', '.join(uid for uid, count in uids.items() if count > 1)}"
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
