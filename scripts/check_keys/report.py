"""Turns findings into messages, less those that `other_formats.toml` explains."""

import ast
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from scripts.check_keys import schema
from scripts.check_keys.inference import Finding, findings_in

OTHER_FORMATS = Path(__file__).with_name("other_formats.toml")


def read_other_formats() -> dict[str, set[str]]:
    """The keys that each module may use although the schema lacks them."""
    allowed: dict[str, set[str]] = {}
    for modules in tomllib.loads(OTHER_FORMATS.read_text()).values():
        for module, keys in modules.items():
            allowed.setdefault(module, set()).update(keys.split())
    return allowed


def complaints_about(root: Path, allowed: Mapping[str, set[str]]) -> Iterator[str]:
    """One line for each wrong key under a folder, and for each allowed key that is not used."""
    unused = {(module, key) for module, keys in allowed.items() for key in keys}
    for path in sorted(root.rglob("*.py")):
        module = path.relative_to(root).as_posix()
        for finding in findings_in(ast.parse(path.read_text())):
            if finding.key in allowed.get(module, ()):
                unused.discard((module, finding.key))
            else:
                yield f"{path}:{finding.line}: {_message(finding)}"
    for module, key in sorted(unused):
        yield f'{OTHER_FORMATS.name}: {module} does not need "{key}"; remove it'


def _message(finding: Finding) -> str:
    message = f'"{finding.key}" is no field of {schema.describe(finding.types)}'
    nearest = schema.nearest(finding.key, schema.fields_of(finding.types))
    return f'{message}; the nearest is "{nearest}"' if nearest else message
