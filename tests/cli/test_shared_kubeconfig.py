"""Several clusters in one kubeconfig, beside the user's own entries."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.programs import kubectl_for
from tests.support.service import Service

THEIRS = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "work",
    "clusters": [{"name": "work", "cluster": {"server": "https://work.test"}}],
    "users": [{"name": "me", "user": {"token": "0123"}}],
    "contexts": [{"name": "work", "context": {"cluster": "work", "user": "me"}}],
}


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "config").write_text(yaml.safe_dump(THEIRS))
    return path


@pytest.fixture
def second(tmp_path):
    yield (service := Service(tmp_path / "second"))
    service.kubeling("down")


def read(path):
    return yaml.safe_load(path.read_text())


def contexts(path):
    return [each["name"] for each in read(path)["contexts"]]


def nodes_in(path, context):
    return len(kubectl_for(path)("get", "nodes", "-oname", f"--context={context}").stdout.split())


def test_each_cluster_has_its_own_entry_which_goes_with_it(service, second, path):
    service.up("--nodes=1", "--kubeconfig", path)
    second.up("--nodes=2", "--kubeconfig", path)
    assert (nodes_in(path, "kubeling"), nodes_in(path, "kubeling-2")) == (1, 2)
    kubectl_for(path)("config", "set-context", "--current", "--namespace=mine")
    second.kubeling("down")
    second.up("--kubeconfig", path)
    assert sorted(contexts(path)) == ["kubeling", "kubeling-2", "work"]
    assert "mine" in kubectl_for(path)("config", "view", "--minify").stdout
    second.kubeling("down", "--delete")
    assert (read(path)["current-context"], nodes_in(path, "kubeling")) == ("kubeling", 1)
    service.kubeling("down", "--delete")
    assert {key: read(path)[key] for key in THEIRS} == THEIRS


def test_a_context_that_was_renamed_goes_too(service, path):
    service.up("--nodes=1", "--kubeconfig", path)
    kubectl_for(path)("config", "rename-context", "kubeling", "laptop")
    service.kubeling("down", "--delete")
    assert {key: read(path)[key] for key in THEIRS} == THEIRS


def test_clusters_that_start_together_lose_no_entry(service, second, tmp_path):
    path = tmp_path / "new/config"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.up("--nodes=1", "--kubeconfig", path), (service, second)))
    assert contexts(path) == ["kubeling", "kubeling-2"]


def test_an_entry_of_the_users_keeps_even_the_usual_name(service, path):
    path.write_text(path.read_text().replace("work", "kubeling"))
    before = read(path)
    service.up("--nodes=1", "--kubeconfig", path)
    assert nodes_in(path, "kubeling-2") == 1
    service.kubeling("down", "--delete")
    assert read(path) == before


def test_an_entry_follows_a_start_that_does_not_name_its_file(service, path):
    service.up("--nodes=1", "--kubeconfig", path)
    kubectl_for(path)("config", "use-context", "work")
    service.kubeling("down")
    service.up()
    assert (read(path)["current-context"], nodes_in(path, "kubeling")) == ("work", 1)


def test_an_entry_without_a_mark_is_known_by_its_authority(service, path):
    """The first release wrote such entries, and noted the file only in the lock."""
    service.up("--nodes=1", "--kubeconfig", path)
    service.kubeling("down")
    del (config := read(path))["clusters"][1]["cluster"]["extensions"]
    path.write_text(yaml.safe_dump(config))
    (service.state_dir / "kubeling-inventory.json").unlink()
    service.up()
    assert nodes_in(path, "kubeling") == 1
    service.kubeling("down", "--delete")
    assert contexts(path) == ["work"]


def test_a_state_directory_that_has_moved_keeps_its_entry(service, second, path):
    service.up("--nodes=1", "--kubeconfig", path)
    service.kubeling("down")
    service.state_dir.rename(second.state_dir)
    second.up("--kubeconfig", path)
    assert contexts(path) == ["work", "kubeling"]


def test_a_clusters_own_file_stays_for_another_that_uses_it(service, second):
    service.up("--nodes=1")
    second.up("--nodes=2", "--kubeconfig", service.kubeconfig)
    service.kubeling("down", "--delete")
    assert contexts(service.kubeconfig) == ["kubeling-2"]
