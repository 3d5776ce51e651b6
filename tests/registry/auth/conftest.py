import contextlib

import pytest

from tests.support import identities


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def user(api, unique):
    """A client for a user, named as `unique`, who has no rights of their own yet."""
    return identities.acting_as(api, unique)


@pytest.fixture
def grant(api, cleanup, unique):
    """Gives that user rules, in one namespace or everywhere."""
    return lambda *rules, **scope: identities.grant(api, cleanup, unique, *rules, **scope)
