import contextlib
import time

import pytest

from tests.support.admission import ALLOW
from tests.support.api import Api
from tests.support.metrics import scrape
from tests.support.objects import config_map, container, deployment, named, pod
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

MAPS = "/api/v1/namespaces/default/configmaps"
TOTAL = "apiserver_request_total"
OF_REQUEST = "component group resource scope subresource verb version"
SECONDS = "0.05 0.1 0.2 0.4 0.6 0.8 1 1.25 1.5 2 3 4 5 6 8 10 15 20 30 45 60"
OF_QUEUES = "1e-08 1e-07 1e-06 9.999999999999999e-06 9.999999999999999e-05 0.001 0.01 0.1 1 10"
OF_CYCLES = "0.001 0.002 0.004 0.008 0.016 0.032 0.064 0.128 0.256 0.512 1.024 2.048 4.096 8.192"
HISTOGRAMS = {
    "apiserver_request_duration_seconds": (f"{OF_REQUEST} dry_run", f"0.005 0.025 {SECONDS}"),
    "apiserver_request_sli_duration_seconds": (OF_REQUEST, SECONDS),
    "apiserver_client_certificate_expiration_seconds": (
        "",
        "0 1800 3600 7200 21600 43200 86400 172800 345600 604800 2.592e+06 7.776e+06 1.5552e+07 "
        "3.1104e+07",
    ),
    "workqueue_queue_duration_seconds": ("name", OF_QUEUES),
    "workqueue_work_duration_seconds": ("name", OF_QUEUES),
    "scheduler_scheduling_attempt_duration_seconds": ("profile result", f"{OF_CYCLES} 16.384"),
    "scheduler_scheduling_algorithm_duration_seconds": ("", f"{OF_CYCLES} 16.384"),
    "scheduler_pod_scheduling_attempts": ("", "1 2 4 8 16"),
    "scheduler_preemption_victims": ("", "1 2 4 8 16 32 64"),
}
"""The labels and the buckets of Kubernetes 1.34.3."""


@pytest.fixture
def own(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield api


def test_histograms_have_the_labels_and_buckets_of_kubernetes(cluster, own):
    cluster.apply(deployment("web", replicas=2))
    cluster.settle()
    own.get(MAPS).ok()
    page = scrape(own)
    for name, (labels, bounds) in HISTOGRAMS.items():
        first = page.find(f"{name}_count")[0].labels
        assert sorted(first) == sorted(labels.split()), name
        buckets = [each.labels["le"] for each in page.find(f"{name}_bucket", **first)]
        assert buckets == [*bounds.split(), "+Inf"], name
    series = [(each.name, *sorted(each.labels.items())) for each in page.samples]
    assert len(series) == len(set(series))
    adds = page.total("workqueue_adds_total", name="replicaset")
    assert page.total("workqueue_work_duration_seconds_count", name="replicaset") == adds > 0


def test_a_request_counts_once_and_a_watch_has_no_latency_to_judge(own):
    own.post(MAPS, config_map("a"), dryRun="All").ok()
    own.post(MAPS, config_map("a")).ok()
    own.get(MAPS, watch="true", timeoutSeconds=1)
    eventually(lambda: scrape(own, prefixes="apiserver_request_t").find(TOTAL, verb="WATCH"))
    page = scrape(own, prefixes="apiserver_")
    assert page.total(TOTAL, verb="POST", dry_run="All", code="201") == 1
    assert page.total("apiserver_request_sli_duration_seconds_count", verb="POST") == 2
    assert page.total("apiserver_request_duration_seconds_count", verb="WATCH") == 1
    assert not page.find("apiserver_request_sli_duration_seconds_count", verb="WATCH")
    left = "apiserver_client_certificate_expiration_seconds"
    assert page.total(f"{left}_count") >= 3
    assert page.total(f"{left}_bucket", le="604800") == 0


def test_the_time_in_a_webhook_is_not_held_against_the_server(cluster, own):
    def slow(_):
        time.sleep(0.05)
        return ALLOW

    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    hook = {"name": "slow.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    with Webhook() as webhook:
        hook |= {"clientConfig": webhook.serve(slow), "rules": [rule | {"operations": ["CREATE"]}]}
        path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
        own.post(path, named("slow") | {"webhooks": [hook | {"timeoutSeconds": 30}]}).ok()
        cluster.settle()
        own.post(MAPS, config_map("a")).ok()
    own.get(f"{MAPS}/a").ok()
    page = scrape(own, prefixes="apiserver_request_")

    def excused(verb):
        labels = {"resource": "configmaps", "verb": verb}
        whole = page.total("apiserver_request_duration_seconds_sum", **labels)
        return whole - page.total("apiserver_request_sli_duration_seconds_sum", **labels)

    assert excused("POST") >= 0.03  # Windows may sleep a little less than it is asked to
    assert excused("GET") == 0


def test_no_client_can_invent_a_label(own):
    for path in ("/junk", "/apis/junk/v1/junks", f"{MAPS}/junk/junk", "/healthz/junk"):
        assert own.get(path).code == 404
    assert "junk" not in own.get("/metrics").text + own.get("/metrics/slis").text


def test_the_results_of_health_checks_are_counted(api):
    labels = {"name": "ping", "type": "livez"}
    before = scrape(api, "/metrics/slis").total("kubernetes_healthchecks_total", **labels)
    assert api.get("/livez").code == 200
    page = scrape(api, "/metrics/slis")
    assert page.total("kubernetes_healthchecks_total", status="success", **labels) > before
    assert page.total("kubernetes_healthcheck", **labels) == 1


def test_the_scheduler_tells_who_waits_and_for_how_long(cluster, own):
    cluster.apply(pod("picky", nodeSelector={"disk": "fast"}))
    cluster.apply(pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
    cluster.apply(pod("easy"))
    cluster.advance(100)
    page = scrape(own, prefixes="scheduler_")
    waiting = {each.labels["queue"]: each.value for each in page.find("scheduler_pending_pods")}
    assert waiting == {"active": 0, "backoff": 0, "gated": 1, "unschedulable": 1}
    own.patch("/api/v1/nodes/node-1", {"metadata": {"labels": {"disk": "fast"}}}).ok()
    cluster.settle()
    page = scrape(own, prefixes="scheduler_")
    assert page.total("scheduler_schedule_attempts_total", result="scheduled") == 2
    assert page.total("scheduler_schedule_attempts_total", result="unschedulable") == 1
    assert page.total("scheduler_pod_scheduling_sli_duration_seconds_sum", attempts="2") == 100
    assert page.total("scheduler_pending_pods", queue="unschedulable") == 0


def test_a_preemption_is_counted_with_its_victims(cluster, own):
    def on_first_node(name, **spec):
        whole = container(ports=[{"containerPort": 80, "hostPort": 80}])
        selector = {"kubernetes.io/hostname": "node-1"}
        cluster.apply(pod(name, containers=[whole], nodeSelector=selector, **spec))
        cluster.advance(60)

    on_first_node("low")
    on_first_node("high", priorityClassName="system-cluster-critical")
    page = scrape(own, prefixes="scheduler_preemption")
    assert page.total("scheduler_preemption_attempts_total") >= 1
    assert page.total("scheduler_preemption_victims_sum") == 1


def test_an_api_service_that_goes_down_is_counted(cluster, own):
    name, services = "v1.example.com", "/apis/apiregistration.k8s.io/v1/apiservices"
    spec = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 1}
    own.post(services, named(name) | {"spec": spec | {"versionPriority": 1}}).ok()
    cluster.settle()
    gone = {"service": {"namespace": "default", "name": "gone"}}
    own.patch(f"{services}/{name}", {"spec": gone}).ok()
    cluster.settle()
    page = scrape(own, prefixes="aggregator_")
    assert page.total("aggregator_unavailable_apiservice") == 1
    outages = "aggregator_unavailable_apiservice_total"
    assert page.total(outages, name=name, reason="ServiceNotFound") == 1


def test_reading_a_log_counts_as_a_connection(api, core):
    api.get(f"{core}/pods/absent/log")
    counted = eventually(lambda: scrape(api, prefixes=TOTAL).find(TOTAL, subresource="log"))
    assert {each.labels["verb"] for each in counted} == {"CONNECT"}
