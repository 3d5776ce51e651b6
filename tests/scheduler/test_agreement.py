import pytest

from tests.scheduler.comparison import comparison


@pytest.mark.reference
def test_the_real_scheduler_decides_as_we_do(tmp_path):
    with comparison(tmp_path) as both:
        for seed in range(20):
            both.check(seed)
    assert both.outcomes.keys() >= {"placed", "refused", "preempted"}
