from tests.support.services import service


def balancer(name, **spec):
    return service(name, type="LoadBalancer", **spec)


def address_of(cluster, name):
    ingress = cluster.get("services", name)["status"]["loadBalancer"].get("ingress", [{}])
    return ingress[0].get("ip")


def test_each_gets_an_address_of_its_own_and_loses_it_with_the_type(cluster):
    cluster.apply([balancer(f"s{number}") for number in range(20)])
    cluster.settle()
    addresses = {address_of(cluster, f"s{number}") for number in range(20)}
    assert len(addresses) == 20
    assert all(address.startswith("10.97.") for address in addresses)
    cluster.apply(service("s0", type="ClusterIP"))
    cluster.settle()
    assert address_of(cluster, "s0") is None


def test_one_of_another_class_is_left_alone(cluster):
    cluster.apply(balancer("theirs", loadBalancerClass="example.test/other"))
    cluster.settle()
    assert address_of(cluster, "theirs") is None


def test_an_address_that_is_asked_for_goes_to_the_first_and_none_stays_pending(cluster):
    cluster.apply(balancer("z-first", loadBalancerIP="10.97.0.50"))
    cluster.settle()
    cluster.apply(balancer("second", loadBalancerIP="10.97.0.50"))
    cluster.apply(balancer("foreign", loadBalancerIP="192.0.2.9"))
    cluster.settle()
    assert address_of(cluster, "z-first") == "10.97.0.50"
    others = {address_of(cluster, name) for name in ("second", "foreign")}
    assert len(others - {None, "10.97.0.50", "192.0.2.9"}) == 2
    warned = [e["involvedObject"]["name"] for e in cluster.list("events") if e["type"] == "Warning"]
    assert sorted(warned) == ["foreign", "second"]
