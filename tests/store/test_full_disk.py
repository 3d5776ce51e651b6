"""Deleting must work on a full disk however many deletions come at once."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import program, run


@pytest.mark.containers
@pytest.mark.parametrize("size", [30_000, 100_000, 1_000_000])
def test_a_burst_of_deletions_larger_than_the_reserve_empties_the_store(tmp_path, size):
    script = 'mount -t tmpfs -o size=16m tmpfs "$1" && cd "$0" && exec "$2" -m "$3" "$1" "$4"'
    arguments = [Path(__file__).parents[2], tmp_path, sys.executable, "tests.store.emptying", size]
    ended = run(program("unshare"), "--mount", "sh", "-c", script, *map(str, arguments))
    stored, left = map(int, ended.stdout.split())
    assert stored * size > 10 * 2**20
    assert left == 0
