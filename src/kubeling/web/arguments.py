"""Reads the JSON body of a request as the keyword arguments of an operation.

The names and the types come from the operation's own signature. So the API takes just what the
method of `Cluster` takes, and neither can change without the other.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Unpack, get_args, get_origin, get_type_hints

import msgspec

from kubeling.apiserver.bodies import JSON, content_type, parse_body
from kubeling.machinery.errors import BadRequest
from kubeling.transport.messages import HttpRequest


def arguments_for(operation: Callable[..., object], http: HttpRequest) -> dict[str, Any]:
    """Raises 400 for an argument that is unknown, missing or of the wrong type.

    `operation` is a method as its class has it. An empty body is no arguments, and a null is the
    same as an argument that is left out.
    """
    content_type(http, [JSON], default=JSON)
    given, duplicates = parse_body(http.body, JSON) if http.body.strip() else ({}, [])
    if not isinstance(given, dict) or duplicates:
        raise BadRequest("the body must be a JSON object, with each argument once")
    given = {name: value for name, value in given.items() if value is not None}
    types, required = _parameters(operation)
    if unknown := sorted(given.keys() - types.keys()):
        choices = f"choose from {', '.join(types)}" if types else "it takes none"
        raise BadRequest(f"there is no argument {unknown[0]!r}; {choices}")
    if missing := sorted(required - given.keys()):
        raise BadRequest(f"the argument {missing[0]!r} is required")
    return {name: _converted(name, value, types[name]) for name, value in given.items()}


def _converted(name: str, value: object, wanted: Any) -> Any:
    try:
        return msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        raise BadRequest(f"the argument {name!r} will not do: {error}") from None


@cache
def _parameters(operation: Callable[..., object]) -> tuple[dict[str, Any], set[str]]:
    """Each argument's type, and the names of those that are required."""
    hints, types, required = get_type_hints(operation), {}, set()
    _self, *parameters = inspect.signature(operation).parameters.values()
    for parameter in parameters:
        hint = hints[parameter.name]
        if get_origin(hint) is Unpack:  # as in `**requests: Unpack[Requests]`
            types.update(get_type_hints(get_args(hint)[0]))
        elif parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            types[parameter.name] = hint
            if parameter.default is parameter.empty:
                required.add(parameter.name)
    return types, required
