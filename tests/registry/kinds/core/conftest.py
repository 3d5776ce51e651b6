import pytest

from tests.support.objects import pod


@pytest.fixture
def row(api):
    """An object's wide row in `kubectl get`, by column, without the one that depends on time."""

    def read(path):
        accept = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
        table = api.get(path, headers=accept).ok()
        headings = [column["name"] for column in table["columnDefinitions"]]
        cells = zip(headings, table["rows"][0]["cells"], strict=True)
        return {heading: cell for heading, cell in cells if heading != "Age"}

    return read


@pytest.fixture
def unscheduled(api, core):
    """Creates a pod that no scheduler touches, and returns its path."""

    def create(name="web", **options):
        body = pod(name, schedulerName="none", automountServiceAccountToken=False, **options)
        api.post(f"{core}/pods", body).ok()
        return f"{core}/pods/{name}"

    return create
