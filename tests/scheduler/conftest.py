import contextlib

import pytest

from kubeling import Cluster
from tests.support.random_clusters import scheduler_configuration


@pytest.fixture
def configured():
    """Makes a cluster from the fields of a KubeSchedulerConfiguration."""
    with contextlib.ExitStack() as stack:
        yield lambda nodes=3, **fields: stack.enter_context(
            Cluster(nodes=nodes, clock="virtual", seed=1, config=scheduler_configuration(**fields))
        )
