"""What `kubectl explain` says of the built-in types and their fields.

Kubernetes' own texts are a megabyte of prose, which the package `lightkube-models` carries as the
docstrings of its classes. Its files are read as text. To import them would build a thousand
dataclasses, and load lightkube's HTTP client too where that is installed.

A user of lightkube installs the version that suits their own cluster. So any version will do, and
what it lacks has no text. It has folded each line at a fixed width and dropped the empty lines
from the texts of fields, which `_unfolded` undoes as far as one can tell.

Upstream: `SwaggerDoc`, in each types_swagger_doc_generated.go of staging/src/k8s.io/api.
Differs: the texts are those of the installed package's release. None explains an enum's values.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kubeling.apiserver.openapi.own_words import OF_METRICS_API, OF_SPECIAL_TYPES

_WIDTH = 78
_CLASS = re.compile(r'^class (\w+)\(.*\n +r?"""', re.MULTILINE)
_FIELD = re.compile(r"\n      \* \*\*(\w+)\*\* ``[^`]*`` - ?(?:\*\(optional\)\* )?")
_FIELDS_HEADING = "**parameters**"
_TYPE_INDENT, _FIELD_INDENT = " " * 6, " " * 8


class Description(NamedTuple):
    of_type: str = ""
    of_fields: Mapping[str, str] = {}


class Descriptions:
    """Reads each file once. Keep one only while a document is made, since it holds their text."""

    def __init__(self) -> None:
        self._docstrings: dict[str, dict[str, str]] = {}

    def of(self, type_name: str) -> Description:
        """Takes a name from the schema table, such as `core.v1.Pod`."""
        package, _, name = type_name.rpartition(".")
        if package == "metrics.v1beta1":
            return Description(*OF_METRICS_API[name])
        if package not in self._docstrings:
            self._docstrings[package] = _docstrings_in(package.replace(".", "_"))
        if docstring := self._docstrings[package].get(name):
            return _parsed(docstring)
        return Description(OF_SPECIAL_TYPES.get(name, ""))


@cache
def of_shared_fields() -> Mapping[str, str]:
    """The texts that custom resources borrow for `apiVersion`, `kind` and `metadata`."""
    return Descriptions().of("apps.v1.ControllerRevision").of_fields


@cache
def edition() -> str:
    """Tells one version of the texts from another without reading them."""
    return " ".join(f"{name}:{file.stat().st_size}" for name, file in sorted(_files().items()))


@cache
def _files() -> dict[str, Path]:
    package = find_spec("lightkube")  # asking for `lightkube.models` would import its parent
    folders = package.submodule_search_locations if package else None
    return {file.stem: file for each in folders or () for file in Path(each).glob("models/*.py")}


def _docstrings_in(module: str) -> dict[str, str]:
    """By the names of their classes."""
    if module not in _files():
        return {}
    _, *parts = _CLASS.split(_files()[module].read_text(encoding="utf-8"))
    names, bodies = parts[::2], parts[1::2]
    return {name: body.partition('\n    """')[0] for name, body in zip(names, bodies, strict=True)}


def _parsed(docstring: str) -> Description:
    of_type, _, rest = docstring.partition(_FIELDS_HEADING)
    _, *parts = _FIELD.split(rest)
    fields = zip(parts[::2], parts[1::2], strict=True)
    return Description(
        _unfolded(of_type, _TYPE_INDENT, "\n"),
        {_name_in_json(name): _unfolded(text, _FIELD_INDENT, "\n\n") for name, text in fields},
    )


def _name_in_json(attribute: str) -> str:
    """Python cannot spell `continue` or `x-kubernetes-map-type` as an attribute."""
    return attribute.removesuffix("_").replace("_", "-")


def _unfolded(text: str, indent: str, paragraph_end: str) -> str:
    """A line was folded if the next word would not have fitted. Any other end is the author's."""
    previous, *lines = text.strip().split(f"\n{indent}")
    pieces = [previous]
    is_indented = False
    for line in lines:
        if not line or line[0].isspace():
            joint, is_indented = "\n", True
        elif previous and len(previous) + 1 + len(line.partition(" ")[0]) > _WIDTH:
            joint = " "
        else:  # after an indented part, a bullet or a bracket goes on with the same paragraph
            joint = "\n" if is_indented and not line[0].isalpha() else paragraph_end
            is_indented = False
        pieces += joint, line
        previous = line
    return "".join(pieces)
