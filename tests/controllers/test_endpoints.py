import contextlib

import pytest

from kubeling import Cluster
from kubeling.controllers.endpoints import endpoints
from kubeling.pki.keys import Keys
from tests.support.api import Api
from tests.support.objects import container, deployment, named, names, pod
from tests.support.remote import our_parts_on
from tests.support.waiting import eventually

WEB = {"app": "web"}
ZONE = "topology.kubernetes.io/zone"
HTTP = {"name": "http", "port": 80, "targetPort": "web"}


def service(name="web", annotations=None, **spec):
    meta = named(name, labels={"team": "a"}, annotations=annotations or {})
    spec = {"selector": WEB, "ports": [{"port": 80}]} | spec
    return {"apiVersion": "v1", "kind": "Service", "spec": spec} | meta


class Place:
    """A namespace and a node, whose pods no kubelet looks after."""

    def __init__(self, api, namespace):
        self.api, self.node = api, namespace
        self.core = f"/api/v1/namespaces/{namespace}"
        self.discovery = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"

    def add_service(self, **spec):
        return self.api.post(f"{self.core}/services", service(**spec)).ok()

    def add_pod(self, name, ip, port=8080, ready=True, **spec):
        ports = [{"name": "web", "containerPort": port}] if port else []
        spec = {"nodeName": self.node, "containers": [container(ports=ports)]} | spec
        made = self.api.post(f"{self.core}/pods", pod(name, labels=WEB, **spec)).ok()
        self.report(name, ready, podIP=ip, podIPs=[{"ip": ip}])
        return made

    def report(self, name, ready, phase="Running", **status):
        status |= {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        self.api.patch(f"{self.core}/pods/{name}/status", {"status": status}).ok()

    def slices(self):
        return self.api.items(self.discovery)

    def endpoints(self, field):
        found = (endpoint for each in self.slices() for endpoint in each["endpoints"] or ())
        return {endpoint["addresses"][0]: endpoint.get(field) for endpoint in found}

    def by_ports(self):
        return {
            tuple(sorted(port["port"] for port in each["ports"] or ())): sorted(
                endpoint["addresses"][0] for endpoint in each["endpoints"] or ()
            )
            for each in self.slices()
        }

    def legacy(self):
        return self.api.get(f"{self.core}/endpoints/web").ok()

    def subsets(self):
        return {
            tuple(sorted(port["port"] for port in subset.get("ports", ()))): [
                [address["ip"] for address in subset.get(field, ())]
                for field in ("addresses", "notReadyAddresses")
            ]
            for subset in self.legacy().get("subsets", ())
        }


@pytest.fixture
def place(api, namespace):
    api.post("/api/v1/nodes", named(namespace, labels={ZONE: "east"})).ok()
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    api.patch(f"/api/v1/nodes/{namespace}/status", ready).ok()
    place = Place(api, namespace)
    yield place
    api.delete(f"{place.core}/pods", gracePeriodSeconds=0)
    api.delete(f"/api/v1/nodes/{namespace}")


def conditions(ready, serving, terminating):
    return {"ready": ready, "serving": serving, "terminating": terminating}


def test_a_service_without_pods_has_an_empty_slice_and_endpoints_until_it_goes(place):
    made = place.add_service(clusterIP="None")
    (empty,) = eventually(place.slices)
    assert (empty["addressType"], empty["endpoints"], empty["ports"]) == ("IPv4", None, None)
    inherited = {"team": "a", "service.kubernetes.io/headless": ""}
    assert empty["metadata"]["labels"] == inherited | {
        "kubernetes.io/service-name": "web",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    assert empty["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
    listed = eventually(place.legacy)["metadata"]
    managed = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
    assert listed["labels"] == inherited | managed
    created = made["metadata"]["creationTimestamp"]
    trigger = {"endpoints.kubernetes.io/last-change-trigger-time": created}
    assert listed["annotations"] == empty["metadata"]["annotations"] == trigger
    place.api.delete(f"{place.core}/services/web").ok()
    eventually(lambda: not place.slices() and not place.api.items(f"{place.core}/endpoints"))


def test_endpoints_follow_a_pod_through_its_life(place):
    place.add_service()
    made = place.add_pod("a", "10.0.0.1", ready=False, hostname="first", subdomain="web")
    eventually(lambda: place.endpoints("conditions") == {"10.0.0.1": conditions(*[False] * 3)})
    eventually(lambda: place.subsets() == {(80,): [[], ["10.0.0.1"]]})
    place.report("a", ready=True)
    eventually(lambda: place.endpoints("conditions") == {"10.0.0.1": conditions(True, True, False)})
    eventually(lambda: place.subsets() == {(80,): [["10.0.0.1"], []]})
    target = {"kind": "Pod"} | {f: made["metadata"][f] for f in ("namespace", "name", "uid")}
    identity = {"hostname": "first", "nodeName": place.node, "targetRef": target}
    (endpoint,) = place.slices()[0]["endpoints"]
    assert endpoint.items() >= (identity | {"zone": "east"}).items()
    assert place.legacy()["subsets"] == [
        {"addresses": [{"ip": "10.0.0.1"} | identity], "ports": [{"port": 80, "protocol": "TCP"}]}
    ]
    place.api.delete(f"{place.core}/pods/a").ok()
    eventually(lambda: place.endpoints("conditions") == {"10.0.0.1": conditions(False, True, True)})
    eventually(lambda: place.subsets() == {})
    place.report("a", ready=False, phase="Succeeded")
    eventually(lambda: place.by_ports() == {(): []})


def test_pods_are_grouped_by_what_a_named_port_means_to_them(place):
    for name, ip, port in (("a", "10.0.0.1", 81), ("b", "10.0.0.2", 82), ("c", "10.0.0.3", None)):
        place.add_pod(name, ip, port, ready=False)
    sidecar = container(
        "side", restartPolicy="Always", ports=[{"name": "web", "containerPort": 81}]
    )
    place.add_pod("d", "10.0.0.4", None, initContainers=[sidecar])
    place.add_service(ports=[HTTP], publishNotReadyAddresses=True)
    expected = {(81,): ["10.0.0.1", "10.0.0.4"], (82,): ["10.0.0.2"]}
    eventually(lambda: place.by_ports() == expected | {(): ["10.0.0.3"]})
    eventually(lambda: place.subsets() == {ports: [ips, []] for ports, ips in expected.items()})
    assert place.endpoints("conditions")["10.0.0.1"] == conditions(True, False, False)
    place.api.patch(f"{place.core}/pods/b", {"metadata": {"labels": {"app": "other"}}}).ok()
    eventually(lambda: set(place.by_ports()) == {(81,), ()})


def test_a_slice_that_is_edited_or_deleted_is_put_right(place):
    place.add_pod("a", "10.0.0.1")
    place.add_service()
    (made,) = names(eventually(place.slices))
    stray = {"endpoints": [{"addresses": ["10.9.9.9"]}]}
    place.api.patch(f"{place.discovery}/{made}", stray).ok()
    eventually(lambda: place.by_ports() == {(80,): ["10.0.0.1"]})
    place.api.delete(f"{place.discovery}/{made}").ok()
    eventually(lambda: place.by_ports() == {(80,): ["10.0.0.1"]})


def test_traffic_distribution_gives_hints(place):
    place.add_pod("a", "10.0.0.1")
    place.add_service(trafficDistribution="PreferClose")
    close = {"forZones": [{"name": "east"}]}
    eventually(lambda: place.endpoints("hints") == {"10.0.0.1": close})
    on_node = close | {"forNodes": [{"name": place.node}]}
    for preference, hints in (("PreferSameNode", on_node), (None, None)):
        change = {"spec": {"trafficDistribution": preference}}
        place.api.patch(f"{place.core}/services/web", change).ok()
        eventually(lambda hints=hints: place.endpoints("hints") == {"10.0.0.1": hints})


def test_endpoints_that_a_user_writes_are_mirrored(place):
    def subset(port, ready, unready=()):
        listed = {"addresses": ready, "notReadyAddresses": unready}
        fields = {field: [{"ip": ip} for ip in ips] for field, ips in listed.items()}
        return fields | {"ports": [{"name": f"p{port}", "port": port}]}

    place.add_service(selector=None)
    subsets = [subset(port, ["10.0.0.1", "10.0.0.2"], ["10.0.0.3"]) for port in (80, 83)]
    subsets.append(subset(81, ["10.0.0.1"]))
    meta = named("web", labels={"team": "b"}, annotations={"note": "kept"})
    path = f"{place.core}/endpoints"
    place.api.post(path, meta | {"subsets": subsets}).ok()
    eventually(
        lambda: (
            place.by_ports() == {(81,): ["10.0.0.1"], (80, 83): [f"10.0.0.{n}" for n in (1, 2, 3)]}
        )
    )
    assert place.endpoints("conditions")["10.0.0.3"] == {"ready": False}
    mirrored = place.slices()[0]["metadata"]
    assert (mirrored["labels"]["team"], mirrored["annotations"]) == ("b", {"note": "kept"})
    assert mirrored["ownerReferences"][0]["kind"] == "Endpoints"
    place.api.patch(f"{path}/web", {"subsets": [subset(82, ["fd00::1"])]}).ok()
    eventually(lambda: place.by_ports() == {(82,): ["fd00::1"]})
    assert place.slices()[0]["addressType"] == "IPv6"
    skip = {"endpointslice.kubernetes.io/skip-mirror": "true"}
    place.api.patch(f"{path}/web", {"metadata": {"labels": skip}}).ok()
    eventually(lambda: not place.slices())


def slices_of(cluster):
    return cluster.list("endpointslices", labels="kubernetes.io/service-name=web")


RESTORED = {
    "apiVersion": "v1",
    "kind": "Endpoints",
    "subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]}],
} | named("web", labels={"endpoints.kubernetes.io/managed-by": "endpoint-controller"})


def test_endpoints_that_arrive_before_their_service_wait_for_it(place):
    made = place.api.post(f"{place.core}/endpoints", RESTORED).ok()
    place.add_service(name="other")
    eventually(lambda: place.api.get(f"{place.core}/endpoints/other").code == 200)
    place.add_service(selector=None)
    eventually(lambda: list(place.endpoints("conditions")) == ["192.0.2.1"])
    assert place.legacy()["metadata"]["uid"] == made["metadata"]["uid"]


def test_the_first_endpoints_of_a_cluster_wait_for_their_service_too(cluster):
    cluster.apply(RESTORED)
    cluster.settle()
    with cluster.fork() as fork:
        fork.advance(minutes=5)
        assert "web" in names(fork.list("endpoints"))


def test_a_restart_clears_away_the_endpoints_of_a_service_that_went_meanwhile():
    with (
        Cluster(nodes=0, disable=["controllers", "scheduler"]) as cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as api,
    ):
        cluster.apply([RESTORED, RESTORED | named("by-hand")])
        with our_parts_on(api, Keys.create()):
            eventually(lambda: names(cluster.list("endpoints")) == ["by-hand", "kubernetes"])


def test_slices_hold_a_hundred_and_one_change_rewrites_one_of_them(cluster):
    def versions():
        return {each["metadata"]["resourceVersion"] for each in slices_of(cluster)}

    cluster.apply([service(), deployment("web", replicas=230)])
    cluster.settle()
    assert sorted(len(each["endpoints"]) for each in slices_of(cluster)) == [30, 100, 100]
    before = versions()
    cluster.apply(deployment("web", replicas=229))
    cluster.settle()
    assert len(versions() - before) == 1
    listed = [e["targetRef"]["name"] for each in slices_of(cluster) for e in each["endpoints"]]
    assert sorted(listed) == names(cluster.list("pods"))


def test_zones_get_endpoints_in_proportion_to_their_cpu(cluster):
    def place_nodes(*zones):
        for number, zone in enumerate(zones, 1):
            node = named(f"node-{number}", labels={ZONE: zone})
            cluster.apply({"apiVersion": "v1", "kind": "Node"} | node)
        cluster.settle()
        hints = (endpoint.get("hints") for endpoint in slices_of(cluster)[0]["endpoints"])
        return sorted(each["forZones"][0]["name"] for each in hints if each)

    cluster.apply(service(annotations={"service.kubernetes.io/topology-mode": "Auto"}))
    cluster.apply(deployment("web", replicas=6, pod_spec={"nodeName": "node-1"}))
    assert place_nodes("a", "a", "b") == ["a"] * 4 + ["b"] * 2
    assert place_nodes("a", "b", "c") == ["a", "a", "b", "b", "c", "c"]
    assert place_nodes("a", "a", "a") == []
    reasons = {event["reason"] for event in cluster.list("events")}
    assert reasons >= {"TopologyAwareHintsEnabled", "TopologyAwareHintsDisabled"}
    assert place_nodes("a", "a", "b")
    cluster.patch("service", "web", {"metadata": {"annotations": None}})
    assert place_nodes("a", "a", "b") == []
    told = [event["message"] for event in cluster.list("events")]
    assert "Topology Aware Hints has been disabled, addressType: IPv4" in told


def test_endpoints_over_their_capacity_are_truncated_and_say_so(cluster, monkeypatch):
    def listed(replicas):
        cluster.apply(deployment("web", replicas=replicas))
        cluster.settle()
        found = cluster.get("endpoints", "web")
        marks = found["metadata"].get("annotations", {})
        mark = marks.get("endpoints.kubernetes.io/over-capacity")
        return len(found["subsets"][0]["addresses"]), mark

    monkeypatch.setattr(endpoints, "MOST_ADDRESSES", 3)
    cluster.apply(service())
    assert [listed(5), listed(3)] == [(3, "truncated"), (3, None)]


def test_a_change_is_not_forgotten_when_its_write_fails():
    with (
        Cluster(nodes=1, disable=["controllers", "scheduler"]) as cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as api,
        our_parts_on(api, Keys.create()),
    ):
        cluster.apply(service())
        eventually(lambda: slices_of(cluster))
        fault = cluster.fail_requests(500, verbs=["update"], resource="endpointslices", times=3)
        cluster.apply(deployment("web"))
        eventually(lambda: fault.hits == 3 and slices_of(cluster)[0]["endpoints"])
