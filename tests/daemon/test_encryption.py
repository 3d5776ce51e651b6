"""An EncryptionConfiguration, as `kubeling up`, `backup` and `restore` meet it."""

import base64
import gzip
import io
import json
import tarfile
from contextlib import closing

import pytest

from tests.support.api import Api
from tests.support.objects import named
from tests.support.server_settings import IDENTITY, encryption, provider, secret_of
from tests.support.service import Service, files_below

SECRETS = "/api/v1/namespaces/default/secrets"
DATA = {"password": base64.b64encode(b"open sesame").decode()}
OLD, NEW = provider("aescbc", "old"), provider("secretbox", "new")


def ask(service, method, path, body=None):
    with closing(Api(service.kubeconfig)) as api:
        return api.request(method, path, body).ok()


def unpacked(backup):
    with tarfile.open(fileobj=io.BytesIO(backup.read_bytes().partition(b"\n")[2])) as archive:
        return gzip.decompress(archive.extractfile("cluster.jsonl.gz").read())


def assert_no_leak(*contents):
    for hidden in (DATA["password"], secret_of("old"), secret_of("new")):
        assert not any(hidden.encode() in each for each in contents)


def test_keys_and_secrets_stay_out_of_the_state_directory_and_backups(service, tmp_path):
    (config := tmp_path / "keys.json").write_text(json.dumps(encryption(OLD, resources=["*.*"])))
    service.up("--runtime=simulated", f"--config={config}")
    ask(service, "POST", SECRETS, named("db") | {"data": DATA})
    node = Service(tmp_path / "node")
    try:
        node.join(service.token(), "--runtime=simulated", f"--config={config}")
        assert_no_leak(*files_below(node.state_dir).values())
    finally:
        node.kubeling("down")
    service.kubeling("backup", backup := tmp_path / "cluster.backup")
    assert_no_leak(unpacked(backup), *files_below(service.state_dir).values())
    assert b'"format_version":3' in backup.read_bytes().partition(b"\n")[0]
    service.kubeling("down")

    # A restore needs no key, but a start does.
    config.unlink()
    service.kubeling("restore", backup)
    assert f"no longer in {config}" in service.up(check=False).stderr
    config.write_text(json.dumps(encryption(NEW, resources=["*.*"])))
    assert "the aescbc key 'old', which is missing" in service.up(check=False).stderr
    config.write_text(json.dumps(encryption(NEW, OLD, resources=["*.*"])))
    service.up()
    assert ask(service, "GET", f"{SECRETS}/db")["data"] == DATA
    assert_no_leak(*files_below(service.state_dir).values())


def test_restoring_an_older_backup_does_not_turn_encryption_off(service, tmp_path):
    (config := tmp_path / "config.json").write_text("")
    service.up("--runtime=simulated", f"--config={config}")
    ask(service, "POST", SECRETS, named("db") | {"data": DATA})
    service.kubeling("backup", backup := tmp_path / "plain.backup")
    assert b'"format_version":2' in backup.read_bytes().partition(b"\n")[0]
    service.kubeling("down")
    config.write_text(json.dumps(encryption(OLD, IDENTITY)))
    service.up(f"--config={config}")
    service.kubeling("down")
    service.kubeling("restore", backup)
    service.up()
    assert ask(service, "GET", f"{SECRETS}/db")["data"] == DATA
    assert_no_leak(*files_below(service.state_dir).values())


@pytest.mark.reference
def test_a_further_control_plane_needs_the_keys_and_any_update_renews(service, etcd, tmp_path):
    (config := tmp_path / "first.json").write_text(json.dumps(encryption(OLD, NEW)))
    flags = "--runtime=simulated", f"--etcd={etcd.url}"
    service.up(*flags, f"--config={config}")
    second, join = Service(tmp_path / "second"), f"--join={service.token('--control-plane')}"
    try:
        assert "key 'old', which is missing" in second.up(*flags, join, check=False).stderr
        (config := tmp_path / "second.json").write_text(json.dumps(encryption(NEW, OLD)))
        second.up(*flags, join, f"--config={config}")
        made = ask(service, "POST", SECRETS, named("db") | {"data": DATA})
        assert ask(service, "PUT", f"{SECRETS}/db", made) == made
        renewed = ask(second, "PUT", f"{SECRETS}/db", made)
        assert ask(second, "PUT", f"{SECRETS}/db", renewed) == renewed != made
        stored = etcd.etcdctl("get", "--prefix", "/kubeling/", errors="replace").stdout
        assert "k8s:enc:secretbox:v1:new:" in stored
        assert ":old:" not in stored
        assert stored.count("/kubeling/members/") == 2
        assert_no_leak(stored.encode(), *files_below(second.state_dir).values())
    finally:
        second.kubeling("down")
        service.kubeling("down")
