"""Certificates that were issued by a wrong clock."""

from urllib.parse import urlsplit

import pytest

from tests.support.api import Api
from tests.support.waiting import eventually

HOUR, YEAR = 3600, 365 * 86400
WRONG_BY = """
import datetime, pathlib, time
true_time = time.time
time.time = lambda: true_time() + float(pathlib.Path({!r}).read_text())
class Moment(datetime.datetime):
    @classmethod
    def now(cls, zone=None):
        return datetime.datetime.fromtimestamp(time.time(), zone)
from kubeling.pki import authority
authority.datetime = Moment
"""


@pytest.fixture
def set_clock(service, tmp_path):
    """Only Kubeling's own reading of the time is wrong."""

    def set_clock(seconds):
        (draft := tmp_path / "draft").write_text(str(seconds))
        draft.replace(tmp_path / "error")

    service.alter(WRONG_BY.format(str(tmp_path / "error")))
    return set_clock


def is_accepted(service):
    return service.kubectl("get", "nodes", check=False).returncode == 0


def test_a_clock_that_is_an_hour_fast_does_no_harm(service, set_clock):
    set_clock(HOUR)
    service.up("--runtime=simulated")
    assert is_accepted(service)
    held = Api(service.kubeconfig)
    service.kubeling("down")
    set_clock(0)
    service.up(f"--port={urlsplit(held.url).port}")
    assert held.items("/api/v1/nodes")


@pytest.mark.parametrize("error", [YEAR, -20 * YEAR])
@pytest.mark.parametrize("restarted", [True, False])
def test_all_is_issued_anew_once_the_clock_is_right(service, set_clock, error, restarted):
    set_clock(error)
    service.up("--runtime=simulated")
    assert not is_accepted(service)
    if restarted:
        service.kubeling("down")
    set_clock(0)
    if restarted:
        service.up()
    eventually(lambda: is_accepted(service))
    authority = (service.state_dir / "keys.pem").read_text()
    eventually(lambda: service.get("cm", "kube-root-ca.crt")["data"]["ca.crt"] in authority)
