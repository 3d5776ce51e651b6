"""Addresses that nobody has told of are closed while a pod that a policy selects awaits one."""

import contextlib
from ipaddress import IPv4Network

import pytest

from kubeling import Cluster
from kubeling.network.plan.planner import Planner
from kubeling.network.plan.rules import Direction, Quarantine
from kubeling.network.site import NetworkSite
from kubeling.rules.ranges import Ranges
from tests.support.api import Api
from tests.support.objects import named, pod
from tests.support.remote import manager_on

SITE = NetworkSite("here", "kbl0", IPv4Network("10.244.0.0/24"), Ranges())
POLICY = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "NetworkPolicy",
    "spec": {"podSelector": {}},
}


@pytest.mark.parametrize(("has_sandbox", "known"), [(True, None), (False, (SITE.gateway,))])
def test_an_address_counts_only_while_its_sandbox_is_there(has_sandbox, known):
    sandbox = {"type": "PodReadyToStartContainers", "status": str(has_sandbox)}
    status = {"podIP": "10.244.0.7", "podIPs": [{"ip": "10.244.0.7"}], "conditions": [sandbox]}
    with Cluster(nodes=0) as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        cluster.apply([POLICY | named("closed"), pod("p", nodeName=SITE.node)])
        path = "/api/v1/namespaces/default/pods/p"
        api.put(f"{path}/status", api.get(path).ok() | {"status": status}).ok()
        with manager_on(api, keys=None) as (manager, call):
            planner = Planner(manager, SITE, {}, lambda: None)
            call(manager.start())
            rules = [rule for _, some in planner.changes() for rule in some]
    assert Quarantine(Direction.INGRESS, known) in rules
