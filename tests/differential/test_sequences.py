"""The first seeds of the sequences of writes. `sequences/run.py` plays thousands."""

import pytest

from tests.differential.comparison import both_servers
from tests.differential.sequences.comparison import Sequences

SEEDS = range(150)


@pytest.mark.reference
@pytest.mark.timeout(900)
def test_sequences_of_writes_end_as_on_kubernetes(tmp_path):
    with both_servers(tmp_path) as servers, Sequences(servers) as sequences:
        failed = [outcome for outcome in map(sequences.play, SEEDS) if outcome.differences]
    assert len(failed) <= 1, failed
    assert sequences.codes[200] > 4 * len(SEEDS), "too few writes were accepted to tell much"
