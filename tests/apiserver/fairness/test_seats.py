"""A level's seats and queues. The counts are those that Kubernetes gives for the same levels."""

import contextlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeling import Cluster
from tests.support import wire
from tests.support.admission import ALLOW, rule
from tests.support.api import Api
from tests.support.identities import RBAC, acting_as
from tests.support.metrics import scrape
from tests.support.objects import config_map, named, names
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

GROUP = "/apis/flowcontrol.apiserver.k8s.io/v1"
MAPS = "/api/v1/namespaces/default/configmaps"
QUEUING = {"type": "Queue", "queuing": {"queues": 4, "handSize": 2, "queueLengthLimit": 2}}


class Jam:
    """The group `jammed` has a level of its own, and its ConfigMaps wait for a webhook."""

    def __init__(self, api, webhook, threads):
        self.api, self._threads = api, threads
        self.gate, self.admitted = threading.Semaphore(0), []
        hook = {
            "name": "slow.example.com",
            "clientConfig": webhook.serve(self._admit),
            "rules": [rule("configmaps")],
            "matchConditions": [{"name": "a", "expression": "'jammed' in request.userInfo.groups"}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
        }
        hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
        api.post(hooks, named("slow") | {"webhooks": [hook]}).ok()
        everyone = [{"kind": "Group", "name": "system:authenticated"}]
        grant = {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": everyone}
        api.post(f"{RBAC}/clusterrolebindings", named("all") | grant).ok()

    def limit(self, shares, response, **more):
        limited = {"nominalConcurrencyShares": shares, "limitResponse": response, **more}
        level = {"type": "Limited", "limited": limited}
        self.api.post(f"{GROUP}/prioritylevelconfigurations", named("jam") | {"spec": level}).ok()
        anything = dict.fromkeys(("verbs", "apiGroups", "resources", "namespaces"), ("*",))
        subjects = [{"kind": "Group", "group": {"name": "jammed"}}]
        schema = {
            "priorityLevelConfiguration": {"name": "jam"},
            "distinguisherMethod": {"type": "ByUser"},
            "rules": [{"subjects": subjects, "resourceRules": [anything]}],
        }
        self.api.post(f"{GROUP}/flowschemas", named("jam") | {"spec": schema}).ok()

    def create(self, user, name, **query):
        return acting_as(self.api, user, "jammed").post(MAPS, config_map(name), **query)

    def begin(self, user, count):
        return [self._threads.submit(self.create, user, f"{user}-{n}") for n in range(count)]

    def count(self, series):
        pattern = rf'apiserver_flowcontrol_{series}{{.*priority_level="jam".*}} (\d+)'
        return sum(map(int, re.findall(pattern, self.api.get("/metrics").text)))

    def wait_for(self, executing, queued):
        eventually(lambda: self.count("current_executing_requests") == executing)
        eventually(lambda: self.count("current_inqueue_requests") == queued)

    def open(self):
        self.gate.release(100)

    def _admit(self, request):
        self.admitted.append(request["userInfo"]["username"])
        self.gate.acquire()
        return ALLOW


@pytest.fixture
def jam():
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(nodes=0))
        webhook, threads = map(stack.enter_context, (Webhook(), ThreadPoolExecutor(12)))
        api = stack.enter_context(contextlib.closing(Api(cluster.kubeconfig)))
        stack.callback((jam := Jam(api, webhook, threads)).open)
        yield jam


def test_a_full_level_that_rejects_holds_up_no_other(jam):
    jam.limit(1, {"type": "Reject"})
    waiting = jam.begin("hot", 3)
    jam.wait_for(executing=3, queued=0)
    refused = jam.create("other", "refused")
    assert (refused.code, refused.headers["Retry-After"]) == (429, "1")
    assert refused.text == "Too many requests, please try again later.\n"
    assert acting_as(jam.api, "jane").post(MAPS, config_map("of-jane")).code == 201
    assert jam.api.post(MAPS, config_map("of-admin")).code == 201
    jam.open()
    assert [each.result().code for each in waiting] == [201] * 3
    assert (jam.count("nominal_limit_seats"), jam.count("rejected_requests_total")) == (3, 1)
    assert scrape(jam.api).total("apiserver_request_terminations_total", code="429") == 1
    assert jam.create("other", "refused").code == 201


def test_a_flow_with_a_full_queue_is_refused_and_its_neighbour_is_not_last(jam):
    jam.limit(1, QUEUING)
    waiting = jam.begin("hot", 7)
    jam.wait_for(executing=3, queued=4)
    assert jam.create("hot", "eighth").code == 429
    waiting += jam.begin("quiet", 1)
    jam.wait_for(executing=3, queued=5)
    for admitted in (3, 4):
        eventually(lambda admitted=admitted: len(jam.admitted) == admitted)
        jam.gate.release()
    eventually(lambda: len(jam.admitted) == 5)
    assert jam.admitted[3:] == ["hot", "quiet"]
    jam.open()
    assert [each.result().code for each in waiting] == [201] * 8


def test_a_request_leaves_the_queue_when_its_time_is_up_or_its_client_has_gone(jam):
    jam.limit(0, QUEUING, borrowingLimitPercent=0)
    jam.open()
    assert jam.create("hot", "late", timeout="40ms").code == 429
    body = b'{"metadata": {"name": "abandoned"}}'
    acting = {"Impersonate_User": "hot", "Impersonate_Group": "jammed"}
    with wire.connect(jam.api) as connection:
        connection.sendall(wire.head("POST", MAPS, Content_Length=len(body), **acting) + body)
        jam.wait_for(executing=0, queued=1)
    jam.wait_for(executing=0, queued=0)
    [patient] = jam.begin("patient", 1)
    jam.wait_for(executing=0, queued=1)
    more_shares = {"spec": {"limited": {"nominalConcurrencyShares": 1}}}
    jam.api.patch(f"{GROUP}/prioritylevelconfigurations/jam", more_shares).ok()
    assert jam.count("nominal_limit_seats") == 3
    assert patient.result().code == 201
    assert names(jam.api.items(MAPS)) == ["kube-root-ca.crt", "patient-0"]


def test_watches_keep_no_seat(jam):
    jam.limit(1, {"type": "Reject"})
    jam.open()
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(acting_as(jam.api, "hot", "jammed").watch(MAPS))
        assert jam.create("hot", "made").code == 201
