"""Whose requests the audit log has, where it lies, and how it is rotated."""

import json
import logging
import re
import sys
import threading
from pathlib import Path

import pytest

from kubeling import Cluster, SetupError
from kubeling.apiserver import server
from kubeling.machinery.settings import Amount
from kubeling.registry.audit.log_file import AuditLog, LogFile, full_files
from kubeling.registry.rest import reading
from tests.support import wire
from tests.support.api import Api
from tests.support.auditing import audit_log, completed, events_in, policy
from tests.support.http2 import Http2
from tests.support.objects import config_map, deployment, named, pod
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
EVERYTHING = policy({"level": "RequestResponse"})
REPLICA_SETS = "system:serviceaccount:kube-system:replicaset-controller"


@pytest.fixture
def cluster():
    with Cluster(clock="virtual", seed=1, config=EVERYTHING) as cluster:
        yield cluster


def names_in(log):
    return [each["objectRef"]["name"] for each in completed(log, resource="configmaps")]


def test_the_components_requests_are_there_under_their_own_names(cluster):
    cluster.apply(deployment("web", replicas=1))
    cluster.settle()
    created, bound, *reported = (
        event for event in completed(cluster.audit_log, resource="pods") if event["verb"] != "get"
    )
    assert (created["user"]["username"], created["verb"]) == (REPLICA_SETS, "create")
    assert created["requestURI"] == "/api/v1/namespaces/default/pods"
    assert (
        created["responseObject"]["metadata"]["uid"] == cluster.list("pods")[0]["metadata"]["uid"]
    )
    assert "system:controller:replicaset-controller" in str(created["annotations"])
    assert (
        created["annotations"]["pod-security.kubernetes.io/enforce-policy"] == "privileged:latest"
    )
    assert (bound["user"]["username"], bound["requestObject"]["kind"]) == (
        "system:kube-scheduler",
        "Binding",
    )
    assert {each["user"]["username"] for each in reported} == {"system:node:node-1"}


def test_a_controllers_refused_request_is_there_with_its_status(cluster):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace"} | named("strict", labels=labels))
    cluster.apply(deployment("web", replicas=1), namespace="strict")
    cluster.settle()
    statuses = [
        each["responseStatus"] for each in completed(cluster.audit_log, REPLICA_SETS, "pods")
    ]
    assert {(each["code"], each["reason"]) for each in statuses} == {(403, "Forbidden")}


def test_auditing_changes_nothing_in_a_seeded_run(cluster):
    with Cluster(clock="virtual", seed=1) as plain:
        for each in (cluster, plain):
            each.apply(deployment("web", replicas=2))
            each.advance(minutes=1)
        assert cluster.list("pods") == plain.list("pods")
        with pytest.raises(SetupError, match="has no audit log"):
            _ = plain.audit_log


def test_a_fault_of_the_server_is_the_stage_panic(cluster, monkeypatch, caplog):
    monkeypatch.setattr(reading, "list_objects", None)
    assert Api(cluster.kubeconfig).get(MAPS).code == 500
    caplog.get_records("call").clear()
    last = events_in(cluster.audit_log)[-1]
    assert (last["stage"], last["responseStatus"]["code"]) == ("Panic", 500)


def test_a_stream_and_an_upload_that_are_broken_off_are_completed(cluster):
    api = Api(cluster.kubeconfig)
    for head in (wire.head("GET", f"{MAPS}?watch=1"), wire.head("POST", MAPS, Content_Length=9)):
        before = len(events_in(cluster.audit_log))
        with wire.connect(api) as connection:
            connection.sendall(head)
            eventually(lambda before=before: len(events_in(cluster.audit_log)) > before)
    eventually(lambda: len(completed(cluster.audit_log, "kubernetes-admin")) == 2)
    events = completed(cluster.audit_log, "kubernetes-admin")
    codes = {each["verb"]: each["responseStatus"]["code"] for each in events}
    assert codes == {"watch": 200, "create": 499}


@pytest.mark.parametrize("protocol", ["HTTP/1.1", "HTTP/2"])
def test_a_stream_whose_client_has_left_before_it_begins_is_completed(
    cluster, monkeypatch, protocol
):
    serve_resource, has_arrived = server.serve_resource, threading.Event()

    async def once_abandoned(call):
        has_arrived.set()
        await call.http.peer.exchange.until_closed()
        return await serve_resource(call)

    monkeypatch.setattr(server, "serve_resource", once_abandoned)
    if protocol == "HTTP/2":
        (client := Http2(cluster.kubeconfig)).begin("GET", f"{MAPS}?watch=1")
        client.send()
    else:
        (client := wire.connect(Api(cluster.kubeconfig))).sendall(
            wire.head("GET", f"{MAPS}?watch=1")
        )
    eventually(has_arrived.is_set)
    client.close()
    [event] = eventually(lambda: completed(cluster.audit_log, "kubernetes-admin"))
    assert event["verb"] == "watch"


@pytest.mark.parametrize("body", [[], {"metadata": 1}, {"metadata": {"name": []}}, {"data": 1}])
def test_an_odd_request_stays_on_its_line(cluster, body):
    headers = {"User-Agent": '"\\' + "\xff" * 2000}
    reply = Api(cluster.kubeconfig).post(f"{MAPS}?a=%0A%ff", body, headers=headers)
    [event] = completed(cluster.audit_log, "kubernetes-admin")
    assert event["responseStatus"]["code"] == reply.code == 400
    assert event["userAgent"].endswith("...TRUNCATED")


def test_a_fork_has_a_log_of_its_own(tmp_path):
    with Cluster(config=[EVERYTHING, audit_log(path=str(tmp_path / "new/log"))]) as parent:
        parent.apply(config_map("of-parent"))
        with parent.fork() as fork:
            fork.apply(config_map("of-fork"))
            assert set(names_in(fork.audit_log)) == {"of-fork"}
    assert set(names_in(tmp_path / "new/log")) == {"of-parent"}


def test_a_path_that_cannot_be_written_stops_the_start(tmp_path):
    with pytest.raises(SetupError, match="cannot write the audit log"):
        Cluster(config=[EVERYTHING, audit_log(path=str(tmp_path))])


@pytest.mark.parametrize(("kept", "first"), [(0, 0), (2, 70)])
def test_rotation_keeps_whole_lines_in_order_and_only_its_own_files(tmp_path, kept, first):
    (other := tmp_path / "audit-2020.log").write_text("somebody else's")
    log = LogFile(
        path := tmp_path / "audit.log", AuditLog(max_size=Amount("1Ki"), max_backups=kept)
    )
    lines = [b"%099d\n" % number for number in range(95)]
    for line in lines:
        log.append(line)
    log.close()
    files = [*full_files(path), path]
    assert b"".join(map(Path.read_bytes, files)) == b"".join(lines[first:])
    assert max(each.stat().st_size for each in files) == 1000
    assert other.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_requests_are_served_when_the_log_is_full_and_the_loss_is_told(caplog):
    with Cluster(config=[EVERYTHING, audit_log(path="/dev/full")]) as cluster:
        api = Api(cluster.kubeconfig)
        api.post("/api/v1/namespaces/default/pods", pod("p")).ok()
        assert re.search(r'audit_error_total{plugin="log"} [1-9]', api.get("/metrics").text)
    [told] = [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]
    assert "audit events are being lost" in told
    caplog.get_records("call").clear()


def test_up_keeps_the_log_in_its_state_directory_and_deletes_only_its_own(service, tmp_path):
    service.state_dir.mkdir()
    (foreign := service.state_dir / "audit.log").write_text("somebody else's")
    (config := tmp_path / "config.json").write_text(
        json.dumps([EVERYTHING, audit_log(maxSize="8Ki")])
    )
    log = service.state_dir / "kubeling-audit.log"
    assert str(log) in service.up("--runtime=simulated", f"--config={config}").stdout
    assert full_files(log)
    service.kubeling("down", "--delete")
    assert list(service.state_dir.iterdir()) == [foreign]
    assert foreign.read_text() == "somebody else's"
