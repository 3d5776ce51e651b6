"""A webhook that changes what a controller writes, each time anew, starts no endless fight."""

import itertools

import pytest

from tests.support.admission import ALLOW, patching, rule
from tests.support.objects import deployment, named
from tests.support.webhook import Webhook

SERVICE = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}} | named("web")
SELECTING = SERVICE | {"spec": SERVICE["spec"] | {"selector": {"app": "web"}}}


def endpoints(ip):
    subsets = [{"addresses": [{"ip": ip}], "ports": [{"port": 80}]}]
    return {"apiVersion": "v1", "kind": "Endpoints", "subsets": subsets} | named("web")


def stamping(field):
    numbers = itertools.count()

    def answer(request):
        if request["object"] is None:
            return ALLOW
        stamped = request["object"]["metadata"].get(field, {}) | {"stamp": str(next(numbers))}
        return patching({"op": "add", "path": f"/metadata/{field}", "value": stamped})

    return answer


def install(cluster, config, *rules):
    hook = {"name": "stamp.example.com", "clientConfig": config, "rules": rules}
    hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    cluster.apply(kind | named("stamp") | {"webhooks": [hook]})
    cluster.settle()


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
