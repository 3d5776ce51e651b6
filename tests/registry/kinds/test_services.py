import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.objects import condition, named, names

ADDRESSES = "/apis/networking.k8s.io/v1/ipaddresses"
RANGES = "/apis/networking.k8s.io/v1/servicecidrs"


def service(name, finalizers=None, **spec):
    return named(name, finalizers=finalizers) | {"spec": {"ports": [{"port": 80}]} | spec}


def asking_for(name, spec):
    ports = [{"port": 80, "nodePort": spec["ports"][0]["nodePort"]}]
    return service(f"{name}-ip", clusterIP=spec["clusterIP"]), service(
        f"{name}-port", type="NodePort", ports=ports
    )


@pytest.fixture
def services(core):
    return f"{core}/services"


@pytest.fixture
def are_free(api, services):
    return lambda spec: [api.post(services, body).code == 201 for body in asking_for("b", spec)]


def test_an_address_has_a_record_that_names_its_service(api, services, namespace):
    ip = api.post(services, service("a")).ok()["spec"]["clusterIP"]
    parent = api.get(f"{ADDRESSES}/{ip}").ok()["spec"]["parentRef"]
    assert parent == {"resource": "services", "namespace": namespace, "name": "a"}


def test_a_finalizer_keeps_the_address_and_the_port(api, services, are_free):
    spec = api.post(services, service("a", ["example.com/hold"], type="NodePort")).ok()["spec"]
    api.delete(f"{services}/a").ok()
    assert are_free(spec) == [False, False]
    api.patch(f"{services}/a", {"metadata": {"finalizers": None}}).ok()
    assert are_free(spec) == [True, True]


@pytest.mark.parametrize(
    ("change", "free"),
    [
        ({"type": "ClusterIP"}, [False, True]),
        ({"type": "ExternalName", "externalName": "a.test"}, [True, True]),
        ({"type": "LoadBalancer"}, [False, False]),
    ],
)
def test_a_change_of_type_frees_what_is_no_longer_needed(api, services, are_free, change, free):
    spec = api.post(services, service("a", type="NodePort")).ok()["spec"]
    api.patch(f"{services}/a", {"spec": change}).ok()
    assert are_free(spec) == free


def test_an_update_that_leaves_them_out_keeps_them(api, services):
    created = api.post(services, service("a", type="NodePort")).ok()
    assert api.put(f"{services}/a", service("a", type="NodePort")).ok()["spec"] == created["spec"]


def test_a_refused_service_holds_nothing(api, services, are_free):
    spec = api.post(services, service("a", type="NodePort")).ok()["spec"]
    api.delete(f"{services}/a").ok()
    assert [api.post(services, body).code for body in asking_for("Wrong", spec)] == [422, 422]
    assert are_free(spec) == [True, True]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"clusterIP": "192.0.2.1"}, "spec.clusterIPs"),
        ({"type": "NodePort", "ports": [{"port": 80, "nodePort": 80}]}, "spec.ports[0].nodePort"),
        ({"ipFamilyPolicy": "RequireDualStack"}, "spec.ipFamilyPolicy"),
        ({"ipFamilies": ["IPv6"]}, "spec.ipFamilies[0]"),
    ],
)
def test_what_the_cluster_does_not_have_is_refused(api, services, spec, field):
    assert api.post(services, service("a", **spec)).fields == {field}


def test_rivals_for_one_port_have_one_winner(api, services):
    spec = api.post(services, service("a", type="NodePort")).ok()["spec"]
    api.delete(f"{services}/a").ok()
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda n: api.post(services, asking_for(f"r{n}", spec)[1]), range(8))
        assert sorted(reply.code for reply in replies) == [201] + [422] * 7


def test_a_deleted_record_comes_back(cluster):
    """Kubernetes may leave this to a sweep minutes later, so the test runs on Kubeling alone."""
    ip = cluster.apply(service("a") | {"apiVersion": "v1", "kind": "Service"})[0]["spec"][
        "clusterIP"
    ]
    cluster.delete("ipaddress", ip)
    cluster.settle()
    assert cluster.get("ipaddress", ip)["spec"]["parentRef"]["name"] == "a"


def test_a_leaked_record_is_freed(cluster):
    leaked = cluster.get("ipaddress", "10.96.0.1")
    leaked["metadata"] = {"name": "10.96.0.9", "labels": leaked["metadata"]["labels"]}
    leaked["spec"]["parentRef"]["name"] = "gone"
    cluster.apply(leaked)
    cluster.advance(59)
    assert len(cluster.list("ipaddresses")) == 2
    cluster.advance(1)
    assert names(cluster.list("ipaddresses")) == ["10.96.0.1"]


def test_a_range_stays_while_an_address_needs_it(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        api.post(RANGES, named("more") | {"spec": {"cidrs": ["10.97.0.0/24"]}}).ok()
        api.post("/api/v1/namespaces/default/services", service("a", clusterIP="10.97.0.5")).ok()
    cluster.settle()
    cluster.delete("servicecidr", "more")
    cluster.settle()
    assert condition(cluster.get("servicecidr", "more"), "Ready")["reason"] == "Terminating"
    entries = cluster.get("servicecidr", "more")["metadata"]["managedFields"]
    assert {each["manager"]: each["operation"] for each in entries} == {
        "tests": "Update",
        "kube-controller-manager": "Update",
        "service-cidr-controller": "Apply",
    }
    cluster.delete("service", "a")
    cluster.settle()
    assert names(cluster.list("servicecidrs")) == ["kubernetes"]


def test_the_apis_own_service_comes_back(cluster):
    before = cluster.get("service", "kubernetes")
    cluster.delete("service", "kubernetes")
    cluster.settle()
    assert cluster.get("service", "kubernetes")["spec"] == before["spec"]


def test_addresses_that_programs_read_differently_are_warned_of(api, services):
    ranges = ["10.0.0.0/8", "01.2.3.4/8", "::ffff:1.2.3.0/120"]
    spec = {"type": "LoadBalancer", "externalIPs": ["1.2.3.4", "2001:DB8::1"]}
    warnings = api.post(services, service("a", **spec, loadBalancerSourceRanges=ranges)).warnings
    assert [warning.partition(' "')[0] for warning in warnings] == [
        "spec.externalIPs[1]: IPv6 address",
        "spec.loadBalancerSourceRanges[1]: CIDR value",
        "spec.loadBalancerSourceRanges[1]: non-standard CIDR value",
        "spec.loadBalancerSourceRanges[2]: non-standard CIDR value",
    ]
    assert warnings[-1].endswith('use "1.2.3.0/24"')
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "01.2.3.4"}]}}}
    (warning,) = api.patch(f"{services}/a/status", status).warnings
    assert warning.startswith('status.loadBalancer.ingress[0]: non-standard IP address "01.2.3.4"')


def test_an_endpoint_is_warned_of_in_ipv4_and_must_be_canonical_in_ipv6(api, namespace):
    def post(family, address):
        body = named("a") | {"addressType": family, "endpoints": [{"addresses": [address]}]}
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        return api.post(path, body, dryRun="All")

    assert post("IPv4", "01.2.3.4").warnings[0].startswith("endpoints[0].addresses[0]: non-stand")
    assert post("IPv6", "2001:DB8::1").fields == {"endpoints[0].addresses[0]"}
    assert post("FQDN", "a.b").warnings == ["spec.addressType: FQDN endpoints are deprecated"]
