import pytest

from tests.support.objects import named
from tests.support.tables import table_row

BACKEND = {"service": {"name": "web", "port": {"number": 80}}}


@pytest.fixture
def networking(namespace):
    return f"/apis/networking.k8s.io/v1/namespaces/{namespace}"


def rule(host="", path="/", **backend):
    paths = [{"path": path, "pathType": "Prefix", "backend": BACKEND | backend}]
    return {"host": host, "http": {"paths": paths}}


@pytest.mark.parametrize(
    ("given", "blamed"),
    [
        (rule("192.0.2.1"), "host"),
        (rule("a.*.example.com"), "host"),
        (rule(path="/a/../b"), "http.paths[0].path"),
        (rule(path="/a/."), "http.paths[0].path"),
        (rule(resource={"kind": "Bucket", "name": "a"}), "http.paths[0].backend"),
        (rule(service={"name": "a", "port": {"name": "b", "number": 1}}), "http.paths[0].backend"),
    ],
)
def test_an_ambiguous_rule_is_refused(api, networking, given, blamed):
    refusal = api.post(f"{networking}/ingresses", named("web") | {"spec": {"rules": [given]}})
    assert refusal.fields == {f"spec.rules[0].{blamed}"}


def test_an_ingress_in_a_table(api, networking):
    spec = {"rules": [rule(host) for host in "abcde"], "tls": [{}], "ingressClassName": "edge"}
    api.post(f"{networking}/ingresses", named("web") | {"spec": spec}).ok()
    points = [{"hostname": "edge.example.com"}, {"ip": "192.0.2.1"}]
    path = f"{networking}/ingresses/web"
    api.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": points}}}).ok()
    assert table_row(api, path) == {
        "Class": "edge",
        "Hosts": "a,b,c + 2 more...",
        "Address": "192.0.2.1,edge.example.com",
        "Ports": "80, 443",
    }


def test_a_policy_governs_egress_only_if_it_has_rules_for_it(api, networking):
    policies = f"{networking}/networkpolicies"
    assert api.post(policies, named("in")).ok()["spec"]["policyTypes"] == ["Ingress"]
    both = api.post(policies, named("out") | {"spec": {"egress": [{}]}}).ok()
    assert both["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert table_row(api, f"{policies}/in") == {"Pod-Selector": "<none>"}


def test_an_exception_lies_strictly_within_its_block(api, networking):
    def post(cidr, *exceptions):
        spec = {"egress": [{"to": [{"ipBlock": {"cidr": cidr, "except": exceptions}}]}]}
        return api.post(f"{networking}/networkpolicies", named("out") | {"spec": spec})

    block = "spec.egress[0].to[0].ipBlock"
    refusal = post("10.0.0.0/8", "10.0.0.0/8", "11.0.0.0/16", "10.1.0.0/16", "fd00::/64")
    assert refusal.fields == {f"{block}.except[{index}]" for index in (0, 1, 3)}
    assert post("10.0.0.1/8").warnings == [
        f'{block}.cidr: CIDR value "10.0.0.1/8" is ambiguous in this context '
        '(should be "10.0.0.0/8" or "10.0.0.1/32"?)'
    ]
