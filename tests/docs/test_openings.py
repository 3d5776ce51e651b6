"""Each package, controller and plugin explains itself, and the glossary leads to it."""

import ast
import re

import pytest

from kubeling.assembly.components import ALL_CONTROLLERS
from kubeling.registry.admission.chain import default_plugins
from tests.support.programs import ROOT

SOURCE = ROOT / "src" / "kubeling"
MODULES = {path: ast.parse(path.read_text()) for path in sorted(SOURCE.rglob("*.py"))}
BASES = re.compile(r"\w*(Controller|Plugin)\b")


def is_controller_or_plugin(node):
    if not isinstance(node, ast.ClassDef):
        return False
    return any(BASES.match(name) for name in (node.name, *map(ast.unparse, node.bases)))


def needs_an_opening(path, tree):
    is_base_class = path.parent.name in ("reconcile", "rest", "shared", "configuration")
    has_one = any(map(is_controller_or_plugin, tree.body)) and not is_base_class
    return path.name == "__init__.py" or has_one or path.parent.name == "plugins"


def test_every_module_has_a_docstring():
    assert [path for path, tree in MODULES.items() if not ast.get_docstring(tree)] == []


@pytest.mark.parametrize("line", ["Upstream: ", "Differs: "])
def test_packages_controllers_and_plugins_relate_themselves_to_kubernetes(line):
    openings = {
        str(path.relative_to(SOURCE)): ast.get_docstring(tree)
        for path, tree in MODULES.items()
        if needs_an_opening(path, tree)
    }
    assert {"controllers/pod_gc.py", "registry/admission/priority.py"} <= openings.keys()
    assert [path for path, text in openings.items() if f"\n{line}" not in text] == []


def test_the_glossary_has_every_controller_and_admission_plugin():
    glossary = (ROOT / "docs" / "glossary.md").read_text()
    names = [entry.name for entry in (*ALL_CONTROLLERS, *default_plugins(registry=None))]
    assert [name for name in names if f"`{name}`" not in glossary] == []
