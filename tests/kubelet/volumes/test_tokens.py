import pytest

from kubeling.runtime.simulated import SimulatedRuntime
from tests.support.objects import pod


@pytest.fixture
def tokens(monkeypatch):
    """Each token that the pod has had. With real containers, one rotation takes eight minutes."""
    written = {}

    async def keep(_, pod, volume, files):
        written[files["token"]] = None

    monkeypatch.setattr(SimulatedRuntime, "has_files", lambda *_: True)
    monkeypatch.setattr(SimulatedRuntime, "prepare_volume", keep)
    return written


def test_a_token_is_private_and_replaced_when_four_fifths_of_its_life_are_over(tokens, cluster):
    cluster.apply(pod("p", securityContext={"runAsUser": 7}))
    cluster.advance(minutes=48)
    assert [(file.mode, file.owner) for file in tokens] == [(0o600, 7)]
    cluster.advance(minutes=1)
    assert len(tokens) == 2
