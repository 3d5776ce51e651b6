import pytest

from tests.support.custom import Widgets


@pytest.fixture
def widgets(api, unique):
    widgets = Widgets(api, f"{unique}.example.com")
    yield widgets
    api.delete(widgets.definition_path)
