"""The Kubernetes DNS specification, over real sockets on loopback."""

import contextlib
import socket
from threading import Thread

import pytest
from dnslib import EDNS0, QTYPE, RCODE, RR, A, DNSRecord
from dnslib.server import DNSLogger, DNSServer
from hypothesis import given
from hypothesis import strategies as st

from kubeling import Cluster
from kubeling.network.dns.answering import Answerer
from kubeling.network.dns.server import DnsServer
from kubeling.network.dns.upstream import UpstreamDns, name_servers
from kubeling.network.dns.zone import Zone
from kubeling.rules.ranges import Ranges
from tests.support.api import Api
from tests.support.remote import manager_on
from tests.support.services import endpoint, endpoint_slice, service

SVC = "default.svc.cluster.local."
MEMBERS = [
    endpoint("10.244.0.5", hostname="db-0"),
    endpoint("10.244.0.6"),
    endpoint("10.244.0.7", hostname="db-2", ready=False),
]
AWKWARD = ("emptied", "shortened", "torn", "old")
OBJECTS = [
    service("web", clusterIP="10.96.0.20"),
    service("db", clusterIP="None"),
    endpoint_slice("db", MEMBERS),
    service("empty", clusterIP="None"),
    service("many", clusterIP="None"),
    endpoint_slice("many", [endpoint(f"10.244.1.{number}") for number in range(1, 101)]),
    service("alias", type="ExternalName", externalName=f"web.{SVC}"),
    service("away", type="ExternalName", externalName="www.example.test"),
    *(service(n, type="ExternalName", externalName=f"{n}.example.test") for n in AWKWARD),
    service("loop", type="ExternalName", externalName=f"loop.{SVC}"),
    service("long", type="ExternalName", externalName=f"{'x' * 70}.test"),
]


class Outside:
    def resolve(self, request, handler):
        reply = request.reply()
        reply.add_answer(RR(request.q.qname, rdata=A("192.0.2.80")))
        manner = request.q.qname.label[0].decode()
        if manner in AWKWARD:
            reply.add_answer(*(RR(request.q.qname, rdata=A(f"192.0.3.{n}")) for n in range(99)))
        if manner == "old" and request.ar:
            reply.rr, reply.header.rcode = [], RCODE.FORMERR
        elif manner in AWKWARD and handler.protocol == "udp":
            reply.header.tc = 1
            if manner == "torn":
                data = reply.pack()[:500]
                reply.pack = lambda: data
            else:
                reply.rr = reply.rr[: 0 if manner == "emptied" else 3]
        return reply


class Failing:
    def __init__(self, code):
        self.code = code

    def resolve(self, request, handler):
        reply = request.reply()
        reply.header.rcode = self.code
        return reply


@pytest.fixture(scope="module")
def outside():
    with serving(Outside()) as address:
        yield address


@contextlib.contextmanager
def serving(resolver, protocols=("tcp", "udp")):
    """Gives its address, which is the same for both protocols."""
    with contextlib.ExitStack() as stack:
        port, quiet = 0, DNSLogger(logf=lambda _: None)
        for protocol in protocols:
            server = DNSServer(resolver, "127.0.0.1", port, protocol == "tcp", quiet)
            port = server.server.server_address[1]
            Thread(target=server.server.serve_forever, args=[0.01]).start()
            stack.callback(server.server.server_close)
            stack.callback(server.server.shutdown)
        yield "127.0.0.1", port


@pytest.fixture(scope="module")
def upstreams(outside):
    return [outside]


@pytest.fixture(scope="module")
def listeners(upstreams):
    with Cluster(nodes=0) as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        cluster.apply(OBJECTS)
        with manager_on(api, keys=None) as (manager, call):
            zone = Zone(manager, Ranges(), "cluster.local")
            answerer = Answerer(zone, UpstreamDns(lambda: upstreams).ask, manager.random)
            server = DnsServer("127.0.0.1", answerer)
            call(manager.start())
            call(server.start())
            yield server.listeners
            call(server.close())


def ask(listeners, name, kind="A", protocol="udp", *extras):
    query = DNSRecord.question(name, kind)
    query.add_ar(*extras)
    return DNSRecord.parse(query.send(*listeners[protocol], tcp=protocol == "tcp", timeout=20))


def answers(reply):
    return sorted(str(record.rdata) for record in reply.rr)


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("dns-version.cluster.local", "TXT", ['"1.1.0"']),
        (f"kubernetes.{SVC}", "A", ["10.96.0.1"]),
        (f"WeB.{SVC.upper()}", "A", ["10.96.0.20"]),
        (f"_tcp._tcp.web.{SVC}", "SRV", [f"0 100 80 web.{SVC}"]),
        ("20.0.96.10.in-addr.arpa", "PTR", [f"web.{SVC}"]),
        (f"db.{SVC}", "A", ["10.244.0.5", "10.244.0.6"]),
        (f"db-0.db.{SVC}", "A", ["10.244.0.5"]),
        (f"10-244-0-6.db.{SVC}", "A", ["10.244.0.6"]),
        (f"_udp._udp.db.{SVC}", "SRV", [f"0 50 8080 {h}.db.{SVC}" for h in ("10-244-0-6", "db-0")]),
        ("5.0.244.10.in-addr.arpa", "PTR", [f"db-0.db.{SVC}"]),
        ("10-244-3-4.default.pod.cluster.local", "A", ["10.244.3.4"]),
        (f"away.{SVC}", "CNAME", ["www.example.test."]),
        (f"away.{SVC}", "A", ["192.0.2.80", "www.example.test."]),
        (f"alias.{SVC}", "A", ["10.96.0.20", f"web.{SVC}"]),
        ("www.example.test", "A", ["192.0.2.80"]),
    ],
)
def test_records(listeners, protocol, name, kind, expected):
    reply = ask(listeners, name, kind, protocol)
    assert (reply.header.rcode, answers(reply)) == (RCODE.NOERROR, expected)


@pytest.mark.parametrize(
    ("name", "kind", "code"),
    [
        (f"web.{SVC}", "AAAA", "NOERROR"),
        (SVC, "A", "NOERROR"),
        (f"_tcp.web.{SVC}", "SRV", "NOERROR"),
        (f"absent.{SVC}", "A", "NXDOMAIN"),
        (f"empty.{SVC}", "A", "NXDOMAIN"),
        (f"db-2.db.{SVC}", "A", "NXDOMAIN"),
        (f"_tcp._udp.web.{SVC}", "SRV", "NXDOMAIN"),
        (f"www.example.test.{SVC}", "A", "NXDOMAIN"),
        ("10-244-3-4.absent.pod.cluster.local", "A", "NXDOMAIN"),
        ("99.0.96.10.in-addr.arpa", "PTR", "NXDOMAIN"),
    ],
)
def test_a_name_without_the_record_differs_from_no_name(listeners, name, kind, code):
    reply = ask(listeners, name, kind)
    assert (RCODE[reply.header.rcode], reply.rr, reply.header.aa) == (code, [], 1)
    assert [QTYPE[record.rtype] for record in reply.auth] == ["SOA"]


def test_what_does_not_fit_a_datagram_is_marked_and_comes_whole_otherwise(listeners):
    cut = ask(listeners, f"many.{SVC}")
    assert cut.header.tc
    assert len(cut.pack()) <= 512
    assert len(ask(listeners, f"many.{SVC}", "A", "tcp").rr) == 100
    assert len(ask(listeners, f"many.{SVC}", "A", "udp", EDNS0(udp_len=4096)).rr) == 100


@pytest.mark.parametrize("name", ["loop", "long"])
def test_an_alias_that_cannot_be_followed_fails(listeners, name):
    assert ask(listeners, f"{name}.{SVC}").header.rcode == RCODE.SERVFAIL


def test_the_next_server_is_asked_and_with_none_the_query_fails(listeners, upstreams, outside):
    with socket.socket(type=socket.SOCK_DGRAM) as dead:
        dead.bind(("127.0.0.1", 0))
        dead.connect(outside)  # so that it refuses all others
        upstreams[:] = [dead.getsockname()]
        failed = ask(listeners, "www.example.test")
        upstreams.append(outside)
        assert failed.header.rcode == RCODE.SERVFAIL
        assert answers(ask(listeners, "www.example.test")) == ["192.0.2.80"]
    upstreams[:] = [outside]


@pytest.fixture
def use_servers(upstreams, outside):
    def use(*servers):
        upstreams[:] = servers

    yield use
    use(outside)


@pytest.mark.parametrize("manner", AWKWARD)
def test_an_external_name_resolves_whole_though_its_answer_is_truncated(listeners, manner):
    name = f"{manner}.{SVC}"
    for reply in (
        ask(listeners, name, "A", "tcp"),
        ask(listeners, name, "A", "udp", EDNS0(udp_len=4096)),
    ):
        assert (len(reply.rr), reply.header.tc) == (101, 0)
    cut = ask(listeners, name)
    assert (cut.header.tc, QTYPE[cut.rr[1].rtype]) == (1, "A")


def test_a_part_that_cannot_be_completed_is_marked_as_one(listeners, use_servers):
    with serving(Outside(), ["udp"]) as without_tcp:
        use_servers(without_tcp)
        reply = ask(listeners, f"shortened.{SVC}")
    assert (len(reply.rr), reply.header.tc) == (4, 1)


def test_a_truncated_answer_is_passed_on_for_the_client_to_ask_again(listeners):
    assert ask(listeners, "emptied.example.test").header.tc
    assert len(ask(listeners, "emptied.example.test", "A", "tcp").rr) == 100


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
@pytest.mark.parametrize("code", ["SERVFAIL", "REFUSED", "NXDOMAIN"])
def test_a_servers_fault_but_not_its_answer_leads_to_the_next(
    listeners, use_servers, protocol, code
):
    with serving(Failing(getattr(RCODE, code))) as first, serving(Outside()) as second:
        use_servers(first)
        assert RCODE[ask(listeners, "www.example.test", "A", protocol).header.rcode] == code
        use_servers(first, second)
        found = answers(ask(listeners, "www.example.test", "A", protocol))
    assert found == ([] if code == "NXDOMAIN" else ["192.0.2.80"])


@given(st.integers(0, 60), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_query_harms_nothing(listeners, start, noise, lost):
    query = DNSRecord.question(f"web.{SVC}")
    query.header.id = 1
    query.add_ar(EDNS0(udp_len=1232))
    data = query.pack()
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.sendto(data[:start] + noise + data[start + lost :], listeners["udp"])
    assert answers(ask(listeners, f"web.{SVC}")) == ["10.96.0.20"]


def test_name_servers_are_read_from_resolv_conf(tmp_path):
    file = tmp_path / "resolv.conf"
    assert name_servers(file) == []
    file.write_text("# nameserver 192.0.2.1\nnameserver 192.0.2.2 # x\nnameserver\nnameserver x\n")
    assert name_servers(file) == [("192.0.2.2", 53)]
