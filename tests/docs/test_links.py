"""Every link between the pages, and from a page into the code, leads somewhere."""

import ast
import re

import pytest

from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def names_in(body, prefix=""):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + node.name
        if isinstance(node, ast.ClassDef):
            yield from names_in(node.body, f"{node.name}.")
        if isinstance(node, ast.Assign | ast.AnnAssign):
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            yield from (prefix + each.id for each in stored if isinstance(each.ctx, ast.Store))


def broken_links(page):
    """A link whose text is code must name its target: as the end of its path, or a name in it."""
    for text, link in re.findall(r"\[([^\]]+)\]\((?!https://)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        code = text.strip("`") if re.fullmatch(r"`[^`]+`", text) else ""
        is_name = target.suffix == ".py" and not path.endswith(code)
        if not target.exists():
            yield f"{link}: no such file"
        elif anchor and anchor not in anchors_of(target):
            yield f"{link}: no such heading"
        elif is_name and code not in names_in(ast.parse(target.read_text()).body):
            yield f"{link}: does not define {code}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_moved_file_a_lost_heading_and_a_renamed_function_are_noticed(tmp_path):
    (tmp_path / "code.py").write_text("class Queue:\n    def add(self): ...\n")
    page = tmp_path / "page.md"
    good = "[`Queue.add`](code.py) [`code.py`](code.py) [up](#the-queue)"
    page.write_text(f"# The queue\n{good} [a](gone.py) [b](#gone) [`Queue.put`](code.py)")
    assert list(broken_links(page)) == [
        "gone.py: no such file",
        "#gone: no such heading",
        "code.py: does not define Queue.put",
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+/\w+\.py)`", prose_of(page))
    folders = (ROOT, ROOT / "src" / "kubeling")
    linked = re.findall(r"\[`([^`]+)`\]\(", prose_of(page))
    unlinked = [path for path in paths if path not in linked]
    assert [path for path in unlinked if not any((f / path).exists() for f in folders)] == []
