"""A webhook that changes what a controller writes, each time anew, starts no endless fight."""

import pytest

from tests.support.admission import patching, rule
from tests.support.meddling import install, stamping
from tests.support.objects import deployment, named, workload
from tests.support.webhook import Webhook

SERVICE = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}} | named("web")
SELECTING = SERVICE | {"spec": SERVICE["spec"] | {"selector": {"app": "web"}}}


def endpoints(ip):
    subsets = [{"addresses": [{"ip": ip}], "ports": [{"port": 80}]}]
    return {"apiVersion": "v1", "kind": "Endpoints", "subsets": subsets} | named("web")


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def addresses(cluster):
    slices = cluster.list("endpointslices", labels="kubernetes.io/service-name=web")
    return [each["addresses"][0] for slice_ in slices for each in slice_["endpoints"]]


@pytest.mark.parametrize("field", ["annotations", "labels"])
def test_a_mirrored_slice_is_written_once_for_each_change(cluster, webhook, field):
    slices = rule("endpointslices", group="discovery.k8s.io")
    install(cluster, webhook.serve(stamping(field)), slices)
    for count, ip in enumerate(("192.0.2.1", "192.0.2.2"), 1):
        cluster.apply([SERVICE, endpoints(ip)])
        cluster.advance(minutes=1)
        assert (addresses(cluster), len(webhook.reviews)) == ([ip], count)


@pytest.mark.parametrize("field", ["annotations", "labels"])
def test_a_services_slice_is_written_once_for_each_change(cluster, webhook, field):
    slices = rule("endpointslices", group="discovery.k8s.io")
    install(cluster, webhook.serve(stamping(field)), slices)
    for count, change in enumerate((SELECTING, deployment("web")), 1):
        cluster.apply(change)
        cluster.advance(minutes=1)
        assert len(webhook.reviews) == count
    assert addresses(cluster) == [cluster.list("pods")[0]["status"]["podIP"]]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_workload_whose_revisions_are_rewritten_backs_off(cluster, webhook, kind):
    path = "/data/spec/template/metadata/annotations"
    rewrite = patching({"op": "add", "path": path, "value": {"seen": "yes"}})
    revisions = rule("controllerrevisions", group="apps", operations=["CREATE"])
    install(cluster, webhook.serve(lambda _: rewrite), revisions)
    cluster.apply(workload(kind, "web"))
    cluster.settle()
    assert cluster.list("events", fields="reason=BackOff")
