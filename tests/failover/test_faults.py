"""Three etcd members, two control planes and two nodes, killed, paused and cut off under load.

KUBELING_FAULT_ROUNDS=N repeats every fault N times, in an order drawn from KUBELING_FAULT_SEED.
Each then lasts until some leader has rescaled a Deployment, whose pods must be ready after it.
"""

import contextlib
import os
import signal
from itertools import cycle
from random import Random

import pytest
from urllib3.exceptions import HTTPError

from tests.failover.history import faults_in
from tests.failover.load import Load
from tests.support.etcd import Member, running
from tests.support.machines import Lan
from tests.support.namespaces import ApiInside
from tests.support.objects import condition, deployment
from tests.support.waiting import eventually

pytestmark = [pytest.mark.containers, pytest.mark.reference]

ROUNDS = int(os.environ.get("KUBELING_FAULT_ROUNDS", "0"))
SEED = int(os.environ.get("KUBELING_FAULT_SEED", "0"))
WEB = "/apis/apps/v1/namespaces/default/deployments"
NEVER_CATCHES_UP = """
from kubeling.store import Store
from kubeling.store.etcd.store import EtcdStore
EtcdStore.catch_up = Store.catch_up
"""


class Site(Lan):
    def start(self, members=3, nodes=2, planted=None):
        self.hosts = [self.add_machine() for _ in range(members)]
        made = (Member(m.state_dir.parent, m.port, m.address, m.prefix) for m in self.hosts)
        self.members = self.enter_context(running(*made))
        self.planes, outside = [self.add_machine(), self.add_machine()], self.add_machine()
        flags = [
            "--runtime=simulated",
            "--nodes=0",
            f"--etcd={','.join(m.url for m in self.members)}",
        ]
        self._up(self.planes[0], *flags)
        if planted:
            self.planes[1].alter(planted)
        self._up(self.planes[1], *flags, f"--join={self.planes[0].token('--control-plane')}")
        self.nodes = [self.add_machine() for _ in range(nodes)]
        for node in self.nodes:
            node.join(self.planes[0].token(), f"--name={node.port}", "--runtime=simulated")
        self.apis = [ApiInside(outside.namespace, p.kubeconfig, timeout=2) for p in self.planes]
        return self

    def _up(self, plane, *flags):
        plane.up(f"--bind={plane.address}", "--port=6443", *flags)

    def scale(self, replicas, counted):
        """Through whichever server answers, until that field of the status agrees."""

        def is_done(api):
            with contextlib.suppress(HTTPError):
                reply = api.patch(f"{WEB}/web", {"spec": {"replicas": replicas}})
                return reply.code == 200 and reply.body["status"].get(counted) == replicas

        eventually(lambda: any(map(is_done, self.apis)))

    @contextlib.contextmanager
    def fault(self, what, how, index):
        machine = {"etcd": self.hosts, "plane": self.planes, "node": self.nodes}[what][index]
        if how == "cut":
            begin, end = lambda: machine.plug(False), lambda: machine.plug(True)
        elif what == "etcd":
            member = self.members[index]
            begin, end = (
                (member.kill, member.start) if how == "kill" else (member.pause, member.resume)
            )
        elif how == "kill":
            begin, end = (
                machine.end,
                (lambda: self._up(machine)) if what == "plane" else machine.join,
            )
        else:
            begin, end = (
                lambda: machine.signal(signal.SIGSTOP),
                lambda: machine.signal(signal.SIGCONT),
            )
        begin()
        try:
            yield
        finally:
            end()


def faults():
    if not ROUNDS:
        return [
            ("etcd", "kill", 0),
            ("etcd", "cut", 1),
            ("plane", "pause", 1),
            ("plane", "kill", 0),
            ("node", "kill", 0),
            ("node", "pause", 1),
            ("node", "cut", 0),
        ]
    random, sizes = Random(SEED), {"etcd": 3, "plane": 2, "node": 2}
    every = [(what, how) for what in sizes for how in ("kill", "pause", "cut")] * ROUNDS
    return [
        (what, how, random.randrange(sizes[what])) for what, how in random.sample(every, len(every))
    ]


@pytest.mark.timeout(300 * (1 + ROUNDS))
def test_clients_see_one_orderly_store_through_every_fault(tmp_path):
    with Site(tmp_path) as site:
        site.start()
        patient = ApiInside(site.planes[1].namespace, site.planes[1].kubeconfig)
        patient.post(WEB, deployment("web", replicas=2)).ok()
        with Load(site.apis, SEED) as load:
            for fault, replicas in zip(faults(), cycle((5, 2))):
                with site.fault(*fault):
                    load.wait_for_writes(40)
                    if ROUNDS:
                        site.scale(replicas, "replicas")
                load.wait_for_writes()
                if ROUNDS:
                    site.scale(replicas, "readyReplicas")
            with site.fault("etcd", "pause", 0), site.fault("etcd", "kill", 2):
                refusal = patient.get(WEB)
            assert (refusal.code, "quorum" in refusal.body["message"]) == (503, True)
            load.wait_for_writes()
        assert faults_in(load.history) == []
        assert sum(len(events) for _, events in load.history.watches) > 200
        with site.fault("plane", "cut", 0):
            site.scale(6, "readyReplicas")
        nodes = patient.items("/api/v1/nodes")
        assert [condition(node, "Ready")["status"] for node in nodes] == ["True", "True"]


def test_the_checker_catches_a_server_that_reads_from_its_cache(tmp_path):
    with Site(tmp_path) as site:
        site.start(members=1, nodes=0, planted=NEVER_CATCHES_UP)
        with Load(site.apis) as load:
            load.wait_for_writes()
            site.planes[1].namespace.ip(f"route add blackhole {site.hosts[0].address}")
            eventually(lambda: any(fault.startswith("stale") for fault in faults_in(load.history)))
            site.planes[1].namespace.ip(f"route del blackhole {site.hosts[0].address}")
