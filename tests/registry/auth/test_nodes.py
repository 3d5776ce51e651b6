from itertools import product

import pytest

from tests.support.identities import SIGNING_REQUESTS, acting_as, signing_request, verdict
from tests.support.objects import container, named, owned_by, pod
from tests.support.waiting import eventually

NODES = "/api/v1/nodes"


@pytest.fixture
def kubelet(api, unique):
    """A client for the node that is named as `unique`, and which it has registered."""
    client = acting_as(api, f"system:node:{unique}", "system:nodes")
    client.post(NODES, named(unique, labels={"kubernetes.io/os": "linux", "rack": "a"})).ok()
    yield client
    api.delete(f"{NODES}/{unique}")


def objection(reply):
    assert reply.code == 403, reply.text
    return reply.body["message"].partition(" is forbidden: ")[2]


@pytest.mark.reference
def test_a_node_is_answered_as_kubernetes_answers_it(kubeling_api, reference_api):
    resources = [
        *("pods", "pods/status", "pods/eviction", "nodes", "nodes/status", "secrets", "services"),
        *("persistentvolumeclaims", "persistentvolumeclaims/status", "persistentvolumes"),
        *("serviceaccounts", "serviceaccounts/token", "coordination.k8s.io:leases"),
        *("storage.k8s.io:csinodes", "storage.k8s.io:volumeattachments", "apps:deployments"),
        *("resource.k8s.io:resourceslices", "resource.k8s.io:resourceclaims"),
    ]
    verbs = ["get", "list", "create", "patch", "delete", "deletecollection"]
    places = [("", ""), ("kube-node-lease", "idle"), ("kube-node-lease", "other")]
    for text, verb, (namespace, name) in product(resources, verbs, places):
        group, _, target = text.rpartition(":")
        resource, _, subresource = target.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        asked |= {"namespace": namespace, "name": name}
        ours, theirs = (
            verdict(api, "system:node:idle", ["system:nodes"], **asked)
            for api in (kubeling_api, reference_api)
        )
        assert ours == theirs, asked


def test_a_node_reads_only_what_its_pods_use(api, kubelet, core, unique):
    for name in ("used", "other"):
        api.post(f"{core}/secrets", named(name)).ok()
    containers = [container(envFrom=[{"secretRef": {"name": "used"}}])]
    api.post(f"{core}/pods", pod("web", nodeName=unique, containers=containers)).ok()
    eventually(lambda: kubelet.get(f"{core}/secrets/used").code == 200)
    assert "no relationship found" in objection(kubelet.get(f"{core}/secrets/other"))
    assert kubelet.get("/api/v1/pods").code == 403
    assert len(kubelet.items("/api/v1/pods", fieldSelector=f"spec.nodeName={unique}")) == 1
    kubelet.delete(f"{core}/pods/web", {"gracePeriodSeconds": 0}).ok()
    eventually(lambda: kubelet.get(f"{core}/secrets/used").code == 403)


def test_a_node_reaches_the_volume_of_a_claim_and_its_secret(api, kubelet, core, cleanup, unique):
    mounting, attaching = ({"name": name, "namespace": unique} for name in ("mount", "attach"))
    csi = {"driver": "example.com", "volumeHandle": "a", "nodeStageSecretRef": mounting}
    spec = {"csi": csi | {"controllerPublishSecretRef": attaching}, "capacity": {"storage": "1Gi"}}
    spec |= {"accessModes": ["ReadWriteOnce"], "claimRef": {"name": "data", "namespace": unique}}
    api.post("/api/v1/persistentvolumes", named(unique) | {"spec": spec}).ok()
    cleanup.callback(api.delete, volume := f"/api/v1/persistentvolumes/{unique}")
    assert kubelet.get(volume).code == 403
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    api.post(f"{core}/pods", pod("db", nodeName=unique, volumes=volumes)).ok()
    eventually(lambda: kubelet.get(volume).code == 200)
    assert [kubelet.get(f"{core}/secrets/{name}").code for name in ("mount", "attach")] == [
        404,
        403,
    ]


def test_a_node_cannot_change_what_draws_pods_to_it(kubelet, unique):
    def change(body):
        return kubelet.patch(f"{NODES}/{unique}", body)

    labels = {"node-role.kubernetes.io/db": "", "node.kubernetes.io/pool": "a", "k8s.io/a": "b"}
    assert objection(change({"metadata": {"labels": labels}})) == (
        "is not allowed to modify labels: k8s.io/a, node-role.kubernetes.io/db"
    )
    taints = [{"key": "a", "effect": "NoSchedule"}]
    assert objection(change({"spec": {"taints": taints}})).endswith("not allowed to modify taints")
    assert change({"metadata": {"labels": {"node.kubernetes.io/pool": "a"}}}).code == 200
    assert objection(kubelet.post(NODES, named("other"))).endswith('to modify node "other"')


def test_a_node_leaves_the_pods_of_other_nodes_alone(api, kubelet, core, unique):
    api.post(f"{core}/pods", pod("theirs", nodeName="other")).ok()
    api.post(f"{core}/pods", pod("ours", nodeName=unique)).ok()
    status = {"status": {"phase": "Running"}}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction"} | named("theirs")
    for reply in (
        kubelet.patch(f"{core}/pods/theirs/status", status),
        kubelet.delete(f"{core}/pods/theirs"),
        kubelet.post(f"{core}/pods/theirs/eviction", eviction),
    ):
        assert objection(reply).endswith("pods with spec.nodeName set to itself")
    assert kubelet.patch(f"{core}/pods/ours/status", status).code == 200
    relabelled = kubelet.patch(f"{core}/pods/ours/status", {"metadata": {"labels": {"a": "b"}}})
    assert objection(relabelled).endswith("cannot update labels through pod status")


def test_a_node_creates_only_mirror_pods_that_refer_to_nothing(api, kubelet, core, unique):
    def mirror(**spec):
        obj = pod("static", {"kubernetes.io/config.mirror": "x"}, nodeName=unique, **spec)
        owner = owned_by(api.get(f"{NODES}/{unique}").ok(), controller=True)
        obj["metadata"]["ownerReferences"] = [owner]
        return kubelet.post(f"{core}/pods", obj, dryRun="All")

    assert objection(kubelet.post(f"{core}/pods", pod("web"))).endswith("only create mirror pods")
    assert "volumes" not in eventually(lambda: mirror().ok())["spec"]
    assert "reference configmaps" in objection(
        mirror(volumes=[{"name": "a", "configMap": {"name": "a"}}])
    )
    assert "may not reference service accounts" in objection(mirror(serviceAccountName="default"))


def test_a_node_gets_tokens_only_as_its_pods_ask_for_them(api, kubelet, core, unique):
    def token(of=None, **spec):
        if of:
            spec["boundObjectRef"] = owned_by(of)
        return kubelet.post(f"{core}/serviceaccounts/default/token", {"spec": spec})

    ours = api.post(f"{core}/pods", pod("ours", nodeName=unique)).ok()
    theirs = api.post(f"{core}/pods", pod("theirs", nodeName="other")).ok()
    eventually(lambda: token(ours).code == 201)
    assert objection(token()) == "node requested token not bound to a pod"
    eventually(lambda: objection(token(theirs)).endswith("scheduled on a different node"))
    assert objection(token(ours, audiences=["vault"])) == (
        f'audience "vault" not found in pod spec volume, system:node:{unique} is not authorized to '
        "request tokens for this audience"
    )


def test_a_node_acts_only_in_its_own_name(kubelet, unique):
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    assert kubelet.post(leases, named(unique), dryRun="All").code == 201
    assert "same name as the requesting node" in objection(kubelet.post(leases, named("other")))
    csr, _ = signing_request(unique, "kubernetes.io/kubelet-serving", "CN=system:node:other")
    assert objection(kubelet.post(SIGNING_REQUESTS, csr)).endswith(f"CN=system:node:{unique}")
