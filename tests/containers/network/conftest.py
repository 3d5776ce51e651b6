import pytest

from tests.containers.network.lab import MODES, NODE_ADDRESS, Lab


@pytest.fixture(scope="module", params=MODES)
def lab(request, tmp_path_factory):
    """Has the pods `a`, `b` and `client`, and is open to its neighbour."""
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.mode = request.param
        lab.up(f"--bind={NODE_ADDRESS}", mode=lab.mode)
        lab.load_image()
        lab.start_pods("a", "b", "client")
        yield lab
        assert "could not write" not in lab.log()  # the retry would hide a faulty change


@pytest.fixture
def bare(tmp_path):
    """Its cluster is yet to be started."""
    with Lab(tmp_path) as lab:
        yield lab
