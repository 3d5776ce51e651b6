"""What `pretend` stands in for, what it leaves alone, and what is said without it."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import pytest

from kubeling import ApiError, Cluster, NotFound
from tests.support.api import Api
from tests.support.custom import definition, version
from tests.support.objects import condition, config_map, container, is_ready, named, names, pod
from tests.support.programs import kubectl_for, program, run
from tests.support.simulated_servers import REFERENCE, SWITCH, operator, pretended, webhooks

JUDGED = config_map("judged", {"a": "b"}, labels={"judged": ""})
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
METRICS, EXTERNAL = "metrics.k8s.io", "external.metrics.k8s.io"
NEVER_INJECTED = {"service": REFERENCE, "caBundle": "Cg=="}
LAGGING = ["endpointslice-controller", "endpoints-controller"]
IDLE = [sys.executable, "-c", "import time; time.sleep(600)"]


@pytest.fixture
def pretending():
    with Cluster(clock="virtual", seed=1, pretend=True) as cluster:
        yield cluster


def over_https(cluster):
    cluster.settle()
    return contextlib.closing(Api(cluster.kubeconfig))


def api_service(group):
    spec = {"group": group, "version": "v1beta1", "service": REFERENCE}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    type_meta = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    return type_meta | named(f"v1beta1.{group}") | {"spec": spec}


def converted_widgets(**client_config):
    webhook = {"conversionReviewVersions": ["v1"]}
    webhook["clientConfig"] = {"service": REFERENCE} | client_config
    conversion = {"strategy": "Webhook", "webhook": webhook}
    return definition("example.com", version("v1"), version("v2"), conversion=conversion)


WIDGET = {"apiVersion": "example.com/v2", "kind": "Widget", "size": 3} | named("w")


@pytest.mark.parametrize("sort", ["Mutating", "Validating"])
def test_a_webhook_admits_unchanged_and_is_named(pretending, sort):
    pretending.apply([operator(), webhooks(sort, clientConfig=NEVER_INJECTED)])
    with over_https(pretending) as api:
        reply = api.post(CONFIG_MAPS, JUDGED)
        assert (reply.code, reply.body["data"]) == (201, {"a": "b"})
        (warning,) = reply.warnings
        assert f'pretended that {sort.lower()} webhook "judge.example.com" admits' in warning
    pretending.apply(JUDGED | named("second", labels={"judged": ""}))
    listed = [f'{sort.lower()} webhook "judge.example.com": admitted requests unchanged']
    with pretending.fork() as fork:
        assert pretended(pretending) == pretended(fork) == listed


@pytest.mark.parametrize("pod_spec", [{}, {"hostNetwork": True}])
def test_without_the_switch_a_webhook_refuses_and_names_it(cluster, pod_spec):
    cluster.apply([operator(**pod_spec), webhooks()])
    words = 'failed calling webhook "judge.example.com": failed to call webhook: Post '
    with pytest.raises(ApiError, match=f"{words}.*:9443: connect: connection refused.*{SWITCH}"):
        cluster.apply(JUDGED)
    assert pretended(cluster) == []


def test_the_address_of_a_simulated_node_leads_nowhere(cluster):
    cluster.apply(operator(hostNetwork=True))
    with pytest.raises(ApiError, match="the node is simulated"):
        cluster.address("operator", 443)


@pytest.mark.parametrize(("ready", "why"), [("true", "--pretend"), ("false", "no endpoints")])
def test_a_webhook_that_is_ignored_is_not_skipped_in_silence(cluster, caplog, ready, why):
    annotations = {"kubeling.io/ready": ready}
    cluster.apply([operator(annotations=annotations), webhooks(failurePolicy="Ignore")])
    with over_https(cluster) as api:
        (warning,) = api.post(CONFIG_MAPS, JUDGED).warnings
    assert "judge.example.com" in warning
    assert why in warning
    cluster.apply(JUDGED | named("second", labels={"judged": ""}))
    assert why in caplog.text


@pytest.mark.parametrize(
    "unwell", [{"replicas": 0}, {"annotations": {"kubeling.io/ready": "false"}}]
)
def test_a_service_without_a_ready_pod_is_not_pretended(pretending, unwell):
    pretending.apply([operator(**unwell), webhooks(), api_service(EXTERNAL)])
    with pytest.raises(ApiError, match=r'no endpoints available for service "operator"$'):
        pretending.apply(JUDGED)
    available = condition(pretending.get("apiservice", f"v1beta1.{EXTERNAL}"), "Available")
    assert (available["reason"], pretended(pretending)) == ("MissingEndpoints", [])


def test_a_client_hears_of_a_webhook_that_is_skipped_before_its_pods_exist(pretending):
    pretending.apply([operator(replicas=0), webhooks(failurePolicy="Ignore")])
    with over_https(pretending) as api:
        (warning,) = api.post(CONFIG_MAPS, JUDGED).warnings
    assert "failurePolicy is Ignore: failed to call webhook: no endpoints available" in warning


def test_a_slice_that_lags_behind_a_rollout_does_no_harm():
    with Cluster(clock="virtual", seed=1, pretend=True) as first:
        first.apply(operator())
        (stale,) = first.list("endpointslices", labels="kubernetes.io/service-name=operator")
    stale["metadata"] = {"name": "stale", "labels": {"kubernetes.io/service-name": "operator"}}
    with Cluster(clock="virtual", seed=1, pretend=True, disable=LAGGING) as cluster:
        cluster.apply([operator(), webhooks(), stale])
        (old,) = cluster.list("pods")
        assert [old["status"]["podIP"]] == stale["endpoints"][0]["addresses"]
        cluster.delete("pod", old["metadata"]["name"])
        assert names(cluster.apply(JUDGED)) == ["judged"]
        cluster.delete("deployment", "operator")
        with pytest.raises(ApiError, match="the pod has stopped"):
            cluster.apply(JUDGED | named("second", labels={"judged": ""}))


def test_a_pod_on_a_failed_node_is_not_pretended(pretending):
    pretending.apply([operator(), webhooks()])
    pretending.fail_node("node-1")
    with pytest.raises(ApiError, match="failed calling webhook"):
        pretending.apply(JUDGED)


def test_a_url_is_really_called(pretending):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        pretending.apply(webhooks(clientConfig={"url": url}))
        with pytest.raises(ApiError, match=f'Post "{url}'):
            pretending.apply(JUDGED)


def test_a_local_command_is_not_pretended_though_its_neighbour_is():
    def mounting(name, image):
        return container(name, image, volumeMounts=[{"name": name, "mountPath": "/secret"}])

    def waits(name, mounted):
        containers = [mounting("local", "operator"), mounting("simulated", "proxy")]
        volumes = [{"name": each["name"], "emptyDir": {}} for each in containers]
        volumes = [each for each in volumes if each["name"] != mounted]
        volumes.append({"name": mounted, "secret": {"secretName": name}})
        cluster.apply(pod(name, containers=containers, volumes=volumes))
        cluster.settle()
        return not is_ready(cluster.get("pod", name))

    with Cluster(clock="virtual", pretend=True, commands={"operator": IDLE}) as cluster:
        cluster.apply([operator(container("proxy", "proxy")), webhooks(timeoutSeconds=1)])
        cluster.settle()
        with pytest.raises(ApiError, match=r'Post "https://127\.0\.0\.1:'):
            cluster.apply(JUDGED)
        assert (waits("a", "local"), waits("b", "simulated")) == (True, False)
        assert pretended(cluster) == ["Secret default/b was missing: containers started without it"]


def test_conversion_passes_objects_through_even_with_a_placeholder_for_the_bundle(pretending):
    pretending.apply([operator(), converted_widgets(caBundle="Cg==")])
    pretending.apply(WIDGET)
    stored = pretending.get("widgets.v1.example.com", "w")
    assert (stored["apiVersion"], stored["size"]) == ("example.com/v1", 3)
    assert pretended(pretending) == [
        "CustomResourceDefinition widgets.example.com: established without a valid caBundle",
        "conversion webhook of Widget.example.com: passed objects through",
    ]


def test_without_the_switch_conversion_fails_and_names_it(cluster):
    cluster.apply([operator(), converted_widgets(caBundle="Cg==")])
    established = condition(cluster.get("crd", "widgets.example.com"), "Established")
    assert (established["status"], "--pretend" in established["message"]) == ("False", True)
    cluster.apply(converted_widgets())
    with pytest.raises(ApiError, match=f"conversion webhook for example.com/v2.*{SWITCH}"):
        cluster.apply(WIDGET)


@pytest.mark.parametrize("verdict", ["admit", "deny", "fail"])
def test_a_script_converts_unless_it_fails(cluster, verdict):
    cluster.script("operator", webhook=verdict)
    cluster.apply([operator(), converted_widgets()])
    if verdict == "fail":
        with pytest.raises(ApiError, match=r"conversion webhook .* failed: its script says fail"):
            cluster.apply(WIDGET)
    else:
        assert cluster.apply(WIDGET)[0]["size"] == 3


def test_api_services_break_neither_discovery_nor_metrics(pretending):
    pretending.apply([operator(), api_service(METRICS), api_service(EXTERNAL)])
    with over_https(pretending) as api:
        assert names(api.items(f"/apis/{METRICS}/v1beta1/nodes")) == ["node-1"]
        assert api.get(f"/apis/{EXTERNAL}/v1beta1").body["resources"] == []
        assert api.get(f"/apis/{EXTERNAL}/v1beta1/namespaces/default/queue").code == 404
        assert f"apis/{EXTERNAL}/v1beta1" not in api.get("/openapi/v3").body["paths"]
        assert sorted(pretended(pretending)) == [
            f"APIService v1beta1.{EXTERNAL}: available, and it has no resources",
            f"APIService v1beta1.{METRICS}: available, and Kubeling serves its resources",
        ]
        pretending.delete("deployment", "operator")
        pretending.settle()
        assert api.get(f"/apis/{METRICS}/v1beta1/nodes").code == 503


def test_without_the_switch_an_api_service_is_unavailable_and_names_it(cluster):
    cluster.apply([operator(), api_service(METRICS)])
    available = condition(cluster.get("apiservice", f"v1beta1.{METRICS}"), "Available")
    assert available["reason"] == "FailedDiscoveryCheck"
    assert "--pretend" in available["message"]
    with over_https(cluster) as api:
        reply = api.get(f"/apis/{METRICS}/v1beta1/nodes")
    assert (reply.code, "--pretend" in reply.body["message"]) == (503, True)
    assert reply.body["message"].startswith("the server is currently unable to handle the request")
    top = kubectl_for(cluster.kubeconfig)("top", "nodes", check=False)
    assert (top.returncode, "--pretend" in top.stderr) == (1, True)


def needing(volume=None, **fields):
    volumes = [{"name": "needed"} | volume] if volume else []
    return pod("needy", containers=[container(**fields)], volumes=volumes)


def variable(source, name):
    return [{"name": "A", "valueFrom": {source: {"name": name, "key": "k"}}}]


KEY = {"name": "empty", "items": [{"key": "k", "path": "k"}]}
SUB_PATH = [{"name": "needed", "mountPath": "/a", "subPathExpr": "$(A)"}]
NO_SECRET, NO_KEY = "Secret default/x was missing", "ConfigMap default/empty lacked the key k"
NEEDS = [
    (needing({"secret": {"secretName": "x"}}), 'secret "x" not found', NO_SECRET),
    (needing({"projected": {"sources": [{"configMap": KEY}]}}), "config key: k", NO_KEY),
    (needing(envFrom=[{"secretRef": {"name": "x"}}]), 'secret "x" not found', NO_SECRET),
    (needing(env=variable("configMapKeyRef", "empty")), "in ConfigMap default/empty", NO_KEY),
    (
        needing({"emptyDir": {}}, env=variable("secretKeyRef", "x"), volumeMounts=SUB_PATH),
        'secret "x" not found',
        NO_SECRET,
    ),
]


@pytest.mark.parametrize(("needy", "words", "lack"), NEEDS)
def test_a_container_starts_without_what_it_lacks_only_if_asked(
    cluster, pretending, needy, words, lack
):
    for each in (cluster, pretending):
        each.apply([config_map("empty"), needy])
    assert not is_ready(cluster.get("pod", "needy"))
    advice = "(to start a simulated container without it, use --pretend"
    assert any(f"{words} {advice}" in event["message"] for event in cluster.list("events"))
    assert is_ready(pretending.get("pod", "needy"))
    assert pretended(pretending) == [f"{lack}: containers started without it"]
    assert pretending.list("secrets") == []
    assert pretending.get("configmap", "empty").get("data", {}) == {}


def test_what_is_optional_is_not_listed(pretending):
    pretending.apply(needing(envFrom=[{"secretRef": {"name": "x", "optional": True}}]))
    assert (is_ready(pretending.get("pod", "needy")), pretended(pretending)) == (True, [])


def test_the_list_is_bounded(pretending):
    pretending.apply(needing(envFrom=[{"secretRef": {"name": f"s{n}"}} for n in range(300)]))
    pretending.settle()
    assert pretended(pretending)[200:] == ["and more: only the first 200 are listed"]


def test_a_chart_that_counts_on_its_programs_goes_through_its_life(tmp_path):
    def helm(*arguments):
        environment = os.environ | {"HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
        run(program("helm"), *arguments, "--namespace=system", "--timeout=90s", env=environment)
        cluster.settle()

    chart = Path(__file__).with_name("operator_chart")
    gadget = '{"apiVersion": "example.com/v1beta1", "kind": "Gadget", "metadata": {"name": "g"}}'
    with Cluster(pretend=True) as cluster:
        kubectl = kubectl_for(cluster.kubeconfig)
        helm("install", "operator", chart, "--create-namespace", "--wait")
        assert "gadgets.example.com" in kubectl("create", "-f", "-", stdin=gadget).stderr
        assert kubectl("api-resources").stderr == ""
        assert "node-1" in kubectl("top", "nodes").stdout
        helm("test", "operator")
        helm("upgrade", "operator", chart, "--set=image=example.com/operator:2", "--wait")
        helm("uninstall", "operator", "--wait")
        cluster.delete("namespace", "system")
        cluster.settle()
        with pytest.raises(NotFound):
            cluster.get("namespace", "system")
        assert len(pretended(cluster)) == 6


def test_an_api_service_whose_pod_has_gone_holds_up_no_namespace():
    spec = {
        "group": "example.com",
        "version": "v1",
        "groupPriorityMinimum": 9,
        "versionPriority": 9,
    }
    spec["service"] = {"namespace": "system", "name": "operator"}
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "spec": spec}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "system"}}
    with Cluster(pretend=True) as cluster:
        cluster.apply([namespace, kind | {"metadata": {"name": "v1.example.com"}}])
        cluster.delete("namespace", "system")
        cluster.wait_for("namespace", "system", "deleted")
        assert cluster.pretended() == ["APIService v1.example.com: held up no namespace's deletion"]
