"""The CEL of an AuthenticationConfiguration. An expression sees either `claims` or `user`.

Upstream: `Compiler`, in staging/src/k8s.io/apiserver/pkg/authentication/cel.
"""

from functools import lru_cache
from typing import Any

from kubeling.cel import DYN, STRING, Program, list_of, map_of, object_of
from kubeling.cel.types import unescaped

_TEXTS = list_of(STRING)
_USER = object_of(
    "kubernetes.UserInfo",
    {"username": STRING, "uid": STRING, "groups": _TEXTS, "extra": map_of(_TEXTS)},
)


@lru_cache(maxsize=1024)
def about_claims(source: str) -> Program:
    """Raises CompileError."""
    return Program(source, {"claims": map_of(DYN)})


@lru_cache(maxsize=1024)
def about_user(source: str) -> Program:
    """Raises CompileError."""
    return Program(source, {"user": _USER})


class _Entries(dict[str, Any]):
    """A map in which `example__dot__com` also finds the key `example.com`."""

    def __missing__(self, key: object) -> Any:
        if isinstance(key, str) and unescaped(key) in self:
            return self[unescaped(key)]
        raise KeyError(key)


def as_variable(value: Any) -> Any:
    """JSON as these expressions see it. Every number is a double, as Go decodes it."""
    if isinstance(value, dict):
        return _Entries({key: as_variable(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [as_variable(item) for item in value]
    return float(value) if type(value) is int else value
