"""No files import each other in a circle, be it inside a function or under TYPE_CHECKING."""

from graphlib import CycleError, TopologicalSorter

import grimp


def circle_in(package):
    """The modules of one circle, if there is any."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return sorted(set(error.args[1]))
    return []


def test_the_source_has_no_circle():
    assert circle_in("kubeling") == []


def test_a_circle_through_deferred_imports_is_found(tmp_path, monkeypatch):
    modules = {
        "__init__": "",
        "first": "from circular import second",
        "second": "def load():\n    import circular.third",
        "third": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import circular.first",
        "user": "import circular.first",
    }
    (tmp_path / "circular").mkdir()
    for name, text in modules.items():
        (tmp_path / "circular" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert circle_in("circular") == ["circular.first", "circular.second", "circular.third"]
