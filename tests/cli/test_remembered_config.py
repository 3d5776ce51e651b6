"""A start without `--config` goes on with the settings of the last one that had it."""

import json

import pytest

from tests.support.objects import kubelet_configuration, names, pod
from tests.support.waiting import eventually

SIMULATED = "--runtime=simulated"


@pytest.fixture
def config(tmp_path):
    def write(*documents):
        (path := tmp_path / "config.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        return f"--config={path}"

    return write


def room(service):
    return [node["status"]["capacity"]["pods"] for node in service.get("nodes")["items"]]


def restart(service, *flags, **options):
    service.kubeling("down")
    return service.up(*flags, **options)


def test_a_second_file_is_refused_and_not_taken_for_the_only_one(service, config):
    refused = service.up(SIMULATED, config(), config(), check=False)
    assert (refused.returncode, "give one file" in refused.stderr) == (2, True)


def test_it_is_remembered_until_another_replaces_it(service, config, tmp_path):
    service.up(SIMULATED, config(kubelet_configuration(maxPods=7)))
    (tmp_path / "config.yaml").unlink()
    service.kubectl("delete", "nodes", "--all")  # so that the next start must know their size
    assert str(tmp_path / "config.yaml") in restart(service).stdout
    eventually(lambda: room(service) == ["7"])
    assert restart(service, config(kubelet_configuration(maxPods=0)), check=False).returncode == 1
    service.up()
    eventually(lambda: room(service) == ["7"])
    restart(service, config())
    assert "--config" not in restart(service).stdout
    eventually(lambda: room(service) == ["110"])


def test_relative_paths_go_on_meaning_the_same(service, config, tmp_path):
    (tmp_path / "static").mkdir()
    service.up(SIMULATED, config(kubelet_configuration(staticPodPath="static")), cwd=tmp_path)
    service.kubeling("down")
    (tmp_path / "static/web.json").write_text(json.dumps(pod("web")))
    service.up(cwd="/")
    eventually(lambda: names(service.get("pods")["items"]) == ["web-node-1"])


def test_the_shapes_of_nodes_are_remembered_until_a_number_is_asked_for(service, config):
    groups = [{"count": 2, "pods": 9}]
    service.up(config({"apiVersion": "kubeling.io/v1", "kind": "SimulatedNodes", "groups": groups}))
    service.kubectl("delete", "nodes", "--all")
    restart(service)
    eventually(lambda: room(service) == ["9", "9"])
    restart(service, "--nodes=3")
    restart(service)
    eventually(lambda: room(service) == ["110"] * 3)


def test_local_commands_run_where_they_were_first_given(service, config, tmp_path):
    (program := tmp_path / "program").write_text("#!/bin/sh\ntouch ran\n")
    program.chmod(0o755)
    commands = {"apiVersion": "kubeling.io/v1", "kind": "LocalCommands"}
    service.up(SIMULATED, config(commands | {"images": {"app": ["./program"]}}), cwd=tmp_path)
    restart(service, cwd="/")
    service.apply(pod("p"))
    eventually((tmp_path / "ran").exists)
    program.unlink()
    refusal = restart(service, check=False).stderr
    assert f"remembered from {tmp_path / 'config.yaml'}" in refusal
    assert "'./program' is no program" in refusal


def test_a_flag_that_is_not_remembered_is_not_dropped_in_silence(service):
    service.up(SIMULATED, "--disable=scheduler")
    assert "The last start had `--disable scheduler`" in restart(service).stdout
