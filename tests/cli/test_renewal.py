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
OTHER_RANGE = """
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
networking: {serviceSubnet: 172.22.0.0/24}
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


def test_the_servers_certificates_name_the_first_address_of_the_service_range(service, tmp_path):
    config = tmp_path / "cluster.yaml"
    config.write_text(OTHER_RANGE)
    service.alter(SHORT.format("_LIFETIME", 5))
    service.up("--runtime=simulated", f"--config={config}")
    address = urlsplit(Api(service.kubeconfig).url)

    def served():
        pem = ssl.get_server_certificate((address.hostname, address.port))
        return x509.load_pem_x509_certificate(pem.encode())

    first = served()
    eventually(lambda: served() != first)
    for certificate in (first, served()):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        addresses = set(map(str, names.get_values_for_type(x509.IPAddress)))
        assert addresses == {"172.22.0.1", "127.0.0.1"}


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
