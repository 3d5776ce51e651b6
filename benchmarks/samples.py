"""The objects that the benchmarks write."""

from tests.support.objects import container, deployment, pod

PODS = "/api/v1/namespaces/default/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
NODES = "/api/v1/nodes"

_CONTAINER = container(
    ports=[{"name": "http", "containerPort": 8080}],
    env=[{"name": "MODE", "value": "production"}],
    resources={"requests": {"cpu": "10m", "memory": "16Mi"}},
)


def web_pod(name, **spec):
    return pod(name, labels={"app": "web"}, containers=[_CONTAINER], **spec)


def web_deployment(name, replicas):
    return deployment(name, replicas=replicas, pod_spec={"containers": [_CONTAINER]})


def bare_node(name):
    """It has no kubelet, so its pods are bound and never run."""
    room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
    ready = {"type": "Ready", "status": "True"}
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }
