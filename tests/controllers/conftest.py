"""Here `api` has a third side: our controllers, over HTTPS, on the real API server."""

import contextlib

import pytest

from tests.support.api import Api
from tests.support.reference import Reference
from tests.support.remote import our_parts_on

REAL = [pytest.param(side, marks=pytest.mark.reference) for side in ("reference", "remote")]


@pytest.fixture(scope="session")
def remote_api(tmp_path_factory):
    with (
        Reference(tmp_path_factory.mktemp("remote"), controllers=False) as server,
        contextlib.closing(Api(server.kubeconfig)) as api,
        our_parts_on(api, server.keys),
    ):
        yield api


@pytest.fixture(params=["kubeling", *REAL])
def api(request):
    return request.getfixturevalue(f"{request.param}_api")
