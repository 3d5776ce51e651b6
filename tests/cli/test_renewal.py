import ssl
from urllib.parse import urlsplit

from cryptography import x509

from tests.support.api import Api
from tests.support.waiting import eventually

SHORT = """
from datetime import timedelta
from kubeling.pki import authority
authority._CLOCK_SKEW = timedelta()
authority.{} = timedelta(seconds={})
"""


def expiry(pem):
    return x509.load_pem_x509_certificate(pem).not_valid_after_utc


def test_the_servers_and_the_administrators_certificates_are_renewed(service):
    service.alter(SHORT.format("_LIFETIME", 5))
    service.up("--runtime=simulated")
    address, before = urlsplit(Api(service.kubeconfig).url), service.kubeconfig.read_text()

    def served():
        return expiry(ssl.get_server_certificate((address.hostname, address.port)).encode())

    first = served()
    eventually(lambda: served() > first and service.kubeconfig.read_text() != before)
    assert eventually(lambda: service.kubectl("get", "nodes", check=False).returncode == 0)


def test_an_old_authority_is_renewed_and_still_knows_its_clients(service):
    plain = service.command
    service.alter(SHORT.format("_AUTHORITY_LIFETIME", 300).replace("timedelta()", "timedelta(9)"))
    service.up("--runtime=simulated")
    old, keys = Api(service.kubeconfig), service.state_dir / "keys.pem"
    service.kubeling("down")
    before, service.command = expiry(keys.read_bytes()), plain
    service.up(f"--port={urlsplit(old.url).port}")
    assert (expiry(keys.read_bytes()) - before).days > 3000
    assert old.items("/api/v1/nodes")
