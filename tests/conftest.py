"""Fixtures for all tests.

`api` runs a test twice, on Kubeling and on the real control plane, so that no test can enshrine a
mistake of ours. Neither side has a kubelet, and both are shared: use the test's own `namespace`,
and `unique` for the names of objects that have none.
"""

import contextlib
import logging
import os
import secrets
from pathlib import Path

import pytest
from hypothesis import settings

from kubeling import Cluster
from kubeling.machinery.objects import canonical
from kubeling.store import WatchCache
from tests.support import stale_tls_errors
from tests.support.api import Api
from tests.support.default_roles import note_refusals
from tests.support.etcd import Member, running
from tests.support.objects import named
from tests.support.programs import kubectl_for
from tests.support.reference import Reference
from tests.support.service import Service
from tests.support.waiting import eventually

collect_ignore = ["systems"]  # those run only when named, as `scripts/test --systems` does

os.environ.pop("SUDO_UID", None)  # or clusters would go into the kubeconfig of whoever ran sudo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
stale_tls_errors.forget_before_each_read_and_write()


@pytest.fixture(scope="session")
def kubeling_api():
    """With no default storage class, like the real one."""
    with (
        Cluster(nodes=0, disable=["local-storage"]) as cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as api,
    ):
        yield api


@pytest.fixture(scope="session")
def reference_api(tmp_path_factory):
    """KUBELING_REFERENCE may name the folder of one that is already running."""
    with contextlib.ExitStack() as stack:
        folder = os.environ.get("KUBELING_REFERENCE")
        folder = (
            folder or stack.enter_context(Reference(tmp_path_factory.mktemp("reference"))).folder
        )
        yield stack.enter_context(contextlib.closing(Api(Path(folder, "kubeconfig"))))


@pytest.fixture(params=["kubeling", pytest.param("reference", marks=pytest.mark.reference)])
def api(request):
    return request.getfixturevalue(f"{request.param}_api")


@pytest.fixture
def unique():
    return f"t{secrets.token_hex(5)}"


@pytest.fixture
def namespace(api, unique):
    api.post("/api/v1/namespaces", named(unique)).ok()
    eventually(lambda: api.get(f"/api/v1/namespaces/{unique}/serviceaccounts/default").code == 200)
    yield unique
    api.delete(f"/api/v1/namespaces/{unique}")


@pytest.fixture
def core(namespace):
    """The path under which the core group's resources of the test's namespace are."""
    return f"/api/v1/namespaces/{namespace}"


@pytest.fixture
def apps(namespace):
    return f"/apis/apps/v1/namespaces/{namespace}"


@pytest.fixture
def kubectl(api, namespace):
    run = kubectl_for(api.kubeconfig)
    return lambda *arguments, **options: run(f"--namespace={namespace}", *arguments, **options)


@pytest.fixture
def cluster():
    with Cluster(nodes=3, clock="virtual", seed=1) as cluster:
        yield cluster


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path / "state")
    yield service
    service.kubeling("down")


@pytest.fixture
def etcd(tmp_path):
    with running(Member(tmp_path)) as (member,):
        member.wait()
        yield member


@pytest.fixture(autouse=True)
def stored_objects_never_change(monkeypatch):
    published, publish = [], WatchCache.publish

    def noting(*arguments):
        obj = publish(*arguments)
        published.append((obj, canonical(obj)))
        return obj

    monkeypatch.setattr(WatchCache, "publish", noting)
    yield
    assert [obj for obj, before in published if canonical(obj) != before] == []


@pytest.fixture(autouse=True)
def nothing_crashes(caplog):
    """A part that raises is retried, which would hide the fault from a test of the outcome."""
    yield
    records = caplog.get_records("setup") + caplog.get_records("call")
    assert [r.getMessage() for r in records if r.levelno >= logging.ERROR] == []


@pytest.fixture(autouse=True)
def components_keep_to_their_roles(monkeypatch):
    refusals = note_refusals(monkeypatch)
    yield refusals
    assert not refusals, "\n".join(sorted(refusals))
