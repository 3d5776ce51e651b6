"""Measures what share of mistakes the check catches, by making them in the real source.

    python -m scripts.check_keys.recall [COUNT [SEED]]

The sample does not depend on what the check understands. It is drawn from every string that spells
a field's name or a dotted path, and every keyword argument in camel case or of a function that
sets fields. Some of those strings are no keys at all, so the true share is a little higher.
"""

import ast
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from string import ascii_lowercase

from scripts.check_keys.inference import findings_in
from scripts.check_keys.report import read_other_formats
from scripts.check_keys.schema import FIELD_NAMES, SOURCE

Mistake = Callable[[str, Random], str]


def misspelt(key: str, random: Random) -> str:
    """With one letter left out, added, replaced, swapped with the next, or in the other case."""
    at, letter = random.randrange(len(key)), random.choice(ascii_lowercase)
    before, here, after = key[:at], key[at], key[at + 1 :]
    slips = ("", letter + here, letter, here.swapcase())
    wrong = [before + slip + after for slip in slips] + [before + after[:1] + here + after[1:]]
    return random.choice([each for each in wrong if each != key])


def another_field(key: str, random: Random) -> str:
    """A real field in the wrong place, which only a known type can give away."""
    return random.choice(sorted(FIELD_NAMES - {key}))


def _places(module: ast.Module) -> Iterator[tuple[str, ast.AST, str]]:
    """Each key's form, its node, and the attribute of the node that holds it."""
    for parent in ast.walk(module):
        function = ast.unparse(parent.func) if isinstance(parent, ast.Call) else ""
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.keyword) and node.arg in FIELD_NAMES:
                if not node.arg.islower() or re.match(r"updated|filled|with_|nonzero", function):
                    yield "keyword", node, "arg"
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                if re.fullmatch(r"(metadata|spec|status)(\.\w+)+", node.value):
                    yield "dotted path", node, "value"
                elif node.value in FIELD_NAMES:
                    yield _form(parent, node, function), node, "value"


def _form(parent: ast.AST, node: ast.AST, function: str) -> str:
    if isinstance(parent, ast.Subscript) or re.search(r"(\.get|\.pop|^dig|_at)$", function):
        return "look-up"
    if isinstance(parent, ast.Dict) and node in parent.keys:
        return "dict literal"
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn):
        return "in"
    return "any other string"


def measure(mistake: Mistake, count: int, seed: int) -> tuple[Counter[str], Counter[str]]:
    """How many mistakes were caught, and how many were made, by the form of the key."""
    random, allowed, places = Random(seed), read_other_formats(), []
    for path in sorted(SOURCE.rglob("*.py")):
        module = ast.parse(path.read_text())
        excused = allowed.get(path.relative_to(SOURCE).as_posix(), set())
        places += [(module, excused, *place) for place in _places(module)]
    caught, made = Counter[str](), Counter[str]()
    for module, excused, form, node, attribute in random.sample(places, count):
        right = getattr(node, attribute)
        *path, key = right.split(".")
        wrong = mistake(key, random)
        setattr(node, attribute, ".".join([*path, wrong]))
        made[form] += 1
        caught[form] += wrong in {finding.key for finding in findings_in(module)} - excused
        setattr(node, attribute, right)
    return caught, made


def main(count: int = 2000, seed: int = 0) -> None:
    for mistake in (misspelt, another_field):
        caught, made = measure(mistake, count, seed)
        print(f"{mistake.__name__}: {caught.total() / count:.1%} of {count}")
        for form, total in made.most_common():
            print(f"  {form}: {caught[form] / total:.1%} of {total}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
