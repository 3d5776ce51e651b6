"""A seeded share of the mutations of every sample. `run.py` tries them all."""

import random

import pytest

from tests.differential.comparison import SAMPLES, Comparison, both_servers

SHARE = 0.05


@pytest.mark.reference
@pytest.mark.timeout(900)
def test_at_least_99_in_100_answers_agree(tmp_path):
    draw = random.Random(0).random

    def choose(mutations):
        return [each for each in mutations if not each.path or draw() < SHARE]

    with both_servers(tmp_path) as servers:
        outcomes = [o for path in SAMPLES for o in Comparison(servers, choose).of_file(path)]
    failed = [outcome for outcome in outcomes if outcome.differences]
    assert [outcome for outcome in failed if outcome.case.endswith("as it is")] == []
    assert len(failed) <= len(outcomes) / 100, failed
