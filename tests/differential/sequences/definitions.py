"""The custom kinds of `subjects.yaml`."""

from tests.support.custom import ANYTHING, INTEGER, STRING, array, definition, struct, version

GROUP = "sequences.example.com"
_NULLABLE = {"nullable": True}
_ATOMIC = {"x-kubernetes-map-type": "atomic"}
_SUBRESOURCES = {
    "status": {},
    "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
}


def _map(values):
    return {"type": "object", "additionalProperties": values}


def _set(items):
    return array(items) | {"x-kubernetes-list-type": "set"}


def _keyed(item, *keys):
    topology = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
    return array(item | {"required": [keys[0]]}) | topology


_PART = struct(name=STRING, size=INTEGER, notes=_map(STRING), tags=_set(STRING))
_PORT = struct(port=INTEGER, protocol=STRING | {"default": "TCP"}, name=STRING)
_FIELDS = {
    "replicas": INTEGER,
    "colour": STRING,
    "mode": STRING | {"default": "slow"},
    "note": STRING | _NULLABLE,
    "ratio": {"type": "number"},
    "port": {"x-kubernetes-int-or-string": True},
    "box": struct(width=INTEGER, lid=struct(open={"type": "boolean"}, label=STRING)),
    "spare": struct(width=INTEGER, depth=INTEGER) | _NULLABLE,
    "tuned": struct(level=INTEGER | {"default": 3}, name=STRING) | {"default": {}},
    "sealed": _map(STRING) | _ATOMIC,
    "stock": _map(INTEGER),
    "shelves": _map(struct(width=INTEGER, tags=_set(STRING))),
    "steps": array(struct(name=STRING, size=INTEGER)),
    "tags": _set(STRING),
    "numbers": _set(INTEGER) | _NULLABLE,
    "parts": _keyed(_PART, "name"),
    "ports": _keyed(_PORT, "port", "protocol"),
    "free": ANYTHING,
    "mixed": ANYTHING | struct(known=struct(width=INTEGER)),
    "anything": {"x-kubernetes-preserve-unknown-fields": True},
    "bare": {"type": "object"},
    "open": {"type": "object", "additionalProperties": True},
    "since": STRING | {"format": "date-time"},
    "grid": array(array(INTEGER)),
    "pairs": _set(struct(a=STRING) | _ATOMIC),
    "resource": ANYTHING | {"x-kubernetes-embedded-resource": True},
}
_RESHAPED = _FIELDS | {
    "box": _FIELDS["box"] | _ATOMIC,
    "sealed": _map(STRING),
    "stock": _map(INTEGER) | _ATOMIC,
    "steps": _keyed(struct(name=STRING, size=INTEGER), "name"),
    "tags": array(STRING),
    "parts": array(_PART),
}
"""The same fields, of which some fall into other parts."""


def _version(name, fields, **options):
    conditions = _keyed(struct(type=STRING, reason=STRING), "type")
    schema = struct(spec=struct(**fields), status=struct(replicas=INTEGER, conditions=conditions))
    return version(name, schema, subresources=_SUBRESOURCES, **options)


def _definition(group, kind, *versions):
    plural = f"{kind.lower()}s"
    return definition(group, *versions, plural=plural, names={"plural": plural, "kind": kind})


def gadgets(group):
    return _definition(group, "Gadget", _version("v1", _FIELDS), _version("v2", _RESHAPED))


def blobs(group):
    return _definition(group, "Blob", version())


LATER_VERSIONS = {
    "reshaped": [_version("v1", _RESHAPED), _version("v2", _FIELDS)],
    "narrowed": [
        _version("v1", {name: _FIELDS[name] for name in list(_FIELDS)[::2]}),
        _version("v2", _RESHAPED),
    ],
    "v2 unserved": [_version("v1", _FIELDS), _version("v2", _RESHAPED, served=False)],
}
"""What the definition of Gadget may become in mid-sequence.

No version is removed, since there Kubeling differs on purpose: it forgets that version's managers,
while Kubernetes refuses every apply until an update has wiped all of them.
"""
