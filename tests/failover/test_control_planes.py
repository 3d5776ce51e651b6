"""Two control planes on one etcd, on loopback."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeling.pki.authority import Authority
from tests.support.api import Api
from tests.support.etcd import Member, running
from tests.support.objects import config_map, deployment, is_ready, named
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.reference

CORE, APPS = "/api/v1/namespaces/default", "/apis/apps/v1/namespaces/default"
LEADER = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubeling-leader"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(Member(tmp_path_factory.mktemp("shared"))) as (etcd,):
        yield etcd


@pytest.fixture(scope="module")
def planes(shared):
    first, second = (Service(shared.folder / name) for name in "ab")
    flags = "--runtime=simulated", f"--etcd={shared.url}", "--nodes=1"
    try:
        first.up(*flags)
        second.up(*flags, f"--join={first.token('--control-plane')}")
        yield first, second
    finally:
        first.kubeling("down")
        second.kubeling("down")


@pytest.fixture
def apis(planes):
    return [Api(each.kubeconfig) for each in planes]


def leader(api):
    return int(api.get(LEADER).ok()["spec"].get("holderIdentity", "_-1").rpartition("_")[2])


def race(apis, path, bodies):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda n, body: apis[n % 2].post(path, body), range(99), bodies))


def test_what_one_acknowledges_the_other_shows_and_enforces(apis):
    for number in range(20):
        writer, reader = apis[number % 2], apis[1 - number % 2]
        writer.post("/api/v1/namespaces", named(f"n{number}")).ok()
        made = reader.post(path := f"/api/v1/namespaces/n{number}/configmaps", config_map("a")).ok()
        assert writer.get(f"{path}/a").ok() == made


def test_the_controllers_have_accounts_though_each_control_plane_starts_as_a_follower(apis):
    assert apis[0].get("/api/v1/namespaces/kube-system/serviceaccounts/job-controller").code == 200


def test_no_port_address_or_quota_is_given_twice(apis):
    def service(name, **spec):
        return named(name) | {"spec": {"ports": [{"port": 80}]} | spec}

    port = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30001}]}
    for prefix, spec in (("port", port), ("ip", {"clusterIP": "10.96.0.77"})):
        replies = race(
            apis, f"{CORE}/services", [service(f"{prefix}{n}", **spec) for n in range(8)]
        )
        assert sorted(reply.code for reply in replies) == [201] + [422] * 7
    quota = named("few") | {"spec": {"hard": {"secrets": "5"}}}
    apis[0].post(f"{CORE}/resourcequotas", quota).ok()
    eventually(lambda: apis[1].get(f"{CORE}/resourcequotas/few").ok()["status"].get("used"))
    race(apis, f"{CORE}/secrets", [named(f"s{n}") for n in range(24)])
    assert len(apis[0].items(f"{CORE}/secrets")) == 5
    assert 'name="resourcequota_primary"' in apis[leader(apis[0])].get("/metrics").text


@pytest.mark.parametrize(
    ("token_flags", "words"), [(None, "--join"), ((), "not for a control plane")]
)
def test_a_stranger_is_told_how_to_join(planes, shared, service, token_flags, words):
    join = [] if token_flags is None else [f"--join={planes[0].token(*token_flags)}"]
    result = service.up("--runtime=simulated", f"--etcd={shared.url}", *join, check=False)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_not_even_an_administrator_is_handed_the_keys(apis):
    assert apis[0].post("/kubeling/keys", None).code == 403


def test_a_paused_leader_is_succeeded_and_then_writes_nothing(planes, apis):
    old = leader(apis[0])
    other = apis[1 - old]
    planes[old].signal(signal.SIGSTOP)
    try:
        other.post(f"{APPS}/deployments", deployment("web", replicas=5)).ok()
        eventually(lambda: leader(other) == 1 - old, seconds=20)
        eventually(lambda: len(other.items(f"{CORE}/pods")) == 5)
    finally:
        planes[old].signal(signal.SIGCONT)
    eventually(
        lambda: "no longer the leader" in (planes[old].state_dir / "kubeling.log").read_text()
    )
    made = other.items(f"{CORE}/events", fieldSelector="reason=SuccessfulCreate")
    assert len(made) == len(apis[old].items(f"{CORE}/pods")) == 5


def servers_of_added_nodes(api):
    nodes = api.items("/api/v1/nodes", labelSelector="added")
    assert all(map(is_ready, nodes))
    assert len({each["spec"]["podCIDR"] for each in nodes}) == len(nodes)
    assert len({each["status"]["addresses"][0]["address"] for each in nodes}) == len(nodes)
    return {
        each["metadata"]["name"]: each["metadata"]["annotations"]["kubeling.io/simulated-by"]
        for each in nodes
    }


def test_exactly_one_serves_each_node_that_asks_to_be_simulated(apis):
    marks = {"labels": {"added": ""}, "annotations": {"kubeling.io/simulated": "true"}}
    race(apis, "/api/v1/nodes", [named(f"added-{n}", **marks) for n in range(8)])
    servers = eventually(lambda: servers_of_added_nodes(apis[0]))
    assert len(servers) == 8
    for name, server in servers.items():
        codes = [api.get(f"/api/v1/nodes/{name}/proxy/pods").code for api in apis]
        assert [f"apiserver-{n}" for n, code in enumerate(codes) if code == 200] == [server]


def test_a_leader_that_stops_hands_over_and_leaves_the_service(planes, apis):
    old = leader(apis[0])
    planes[old].kubeling("down")
    eventually(lambda: leader(apis[1 - old]) == 1 - old, seconds=5)
    leases = apis[1 - old].items(LEADER.rpartition("/")[0])
    assert [each["metadata"]["name"] for each in leases] == [
        f"apiserver-{1 - old}",
        "kubeling-leader",
    ]
    survivor = {f"apiserver-{1 - old}"}
    eventually(lambda: set(servers_of_added_nodes(apis[1 - old]).values()) <= survivor)


def test_a_cluster_in_sqlite_takes_no_second_control_plane(service):
    service.up("--runtime=simulated")
    assert "in SQLite" in service.kubeling("token", "--control-plane", check=False).stderr


def test_an_etcd_that_demands_a_certificate_is_waited_for(service, tmp_path):
    authority = Authority.create()
    client = authority.issue_client("kubeling")
    server = authority.issue_server("etcd", ["127.0.0.1"])
    files = {"ca": authority.credential.certificate, "etcd": server.pem}
    files |= {"cert": client.certificate, "key": client.key}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    tls = {"cert_file": tmp_path / "etcd", "key_file": tmp_path / "etcd", "client_cert_auth": True}
    etcd = Member(tmp_path, scheme="https", trusted_ca_file=tmp_path / "ca", **tls)
    flags = [f"--etcd-{name}file={tmp_path / name}" for name in ("ca", "cert", "key")]
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(service.up, "--runtime=simulated", f"--etcd={etcd.url}", *flags)
        eventually((service.state_dir / "keys.pem").exists)
        with running(etcd):
            starting.result()
            service.kubeling("down")
            service.up()
            assert Api(service.kubeconfig).items("/api/v1/nodes")
            service.kubeling("down")
