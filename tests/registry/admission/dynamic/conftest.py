import pytest

from tests.support.admission import Configurations
from tests.support.webhook import Webhook


@pytest.fixture
def configure(api, namespace):
    configurations = Configurations(api, namespace)
    yield configurations
    configurations.remove()


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook
