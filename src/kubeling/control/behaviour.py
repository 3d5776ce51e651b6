"""The arguments of `Cluster.script`, which say what simulated containers do.

Each stands for a pod annotation that the simulated runtime reads: `run_for=5` means the same as
`kubeling.io/run-for: 5s`.
"""

from typing import Any, Literal, TypedDict

import msgspec

from kubeling.assembly.manifests import read_manifest
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.script import WEBHOOK_VERDICTS

_DURATIONS = ("start_delay", "ready_after", "live_for", "run_for", "oom_after")


class Behaviour(TypedDict, total=False):
    """The keywords of `Cluster.script`. Times are in seconds."""

    start_delay: float
    ready_after: float
    ready: bool
    live_for: float
    run_for: float
    exit_code: int
    oom_after: float
    pull_error: str
    log: str
    cpu: str | float
    memory: str | int
    webhook: Literal["admit", "deny", "fail"]
    webhook_message: str
    creates: str | dict[str, Any] | list[Any]
    """An object, a list of them, or their YAML or JSON text."""


def as_annotations(behaviour: Behaviour) -> dict[str, str]:
    annotations = {}
    for name, value in behaviour.items():
        if name not in Behaviour.__annotations__:
            known = ", ".join(Behaviour.__annotations__)
            raise TypeError(f"a script has no {name!r}; choose from {known}")
        try:
            annotations[f"kubeling.io/{name.replace('_', '-')}"] = _text(name, value)
        except ValueError as error:
            raise SetupError(f"{name}={value!r} will not do: {error}") from None
        except BadRequest as error:
            advice = "give objects or their YAML or JSON text, not the name of a file"
            raise SetupError(f"{name} will not do: {error}; {advice}") from None
    if "webhook_message" in behaviour and behaviour.get("webhook") not in ("deny", "fail"):
        raise SetupError('webhook_message needs webhook="deny" or webhook="fail"')
    return annotations


def _text(name: str, value: Any) -> str:
    if name in _DURATIONS:
        _demand(type(value) in (int, float) and 0 <= value < 1e9, "give a number of seconds")
        return f"{value:f}s"
    if name == "ready":
        _demand(type(value) is bool, "give True or False")
        return str(value).lower()
    if name == "creates":
        objects = [document.obj for document in read_manifest(_without_paths(value))]
        return msgspec.json.encode(objects).decode()
    if name == "webhook":
        _demand(value in WEBHOOK_VERDICTS, 'give "admit", "deny" or "fail"')
    elif name == "exit_code":
        _demand(type(value) is int and 0 <= value <= 255, "give a number from 0 to 255")
    elif name in ("cpu", "memory"):
        _demand(parse_quantity(str(value)).nanos >= 0, "give an amount such as 250m or 64Mi")
    else:
        _demand(isinstance(value, str), "give a text")
    return str(value)


def _without_paths(manifest: Any) -> Any:
    """Makes each string the manifest's text. A script may come over HTTP, and must read no file."""
    if isinstance(manifest, str):
        return manifest.encode()
    if isinstance(manifest, list | tuple):
        return [_without_paths(item) for item in manifest]
    return manifest


def _demand(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
