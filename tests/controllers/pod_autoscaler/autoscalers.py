"""An autoscaler, and the Deployment `web` that it sizes."""

from tests.support.objects import condition, container, deployment, named


def web(replicas=1, cpu="50m", request="100m", **notes):
    resources = {"requests": {"cpu": request}} if request else {}
    notes = {f"kubeling.io/{key}": value for key, value in ({"cpu": cpu} | notes).items()}
    pod_spec = {"containers": [container(resources=resources)]}
    return deployment("web", replicas=replicas, annotations=notes, pod_spec=pod_spec)


def metric(type_, target, **source):
    """The target is the name of its field, and its value."""
    kinds = {"value": "Value", "averageValue": "AverageValue", "averageUtilization": "Utilization"}
    source["target"] = {"type": kinds[target[0]], target[0]: target[1]}
    return {"type": type_, type_[0].lower() + type_[1:]: source}


HALF_CPU = metric("Resource", ("averageUtilization", 50), name="cpu")


def autoscaler(*metrics, name="web", **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 20, "metrics": metrics or [HALF_CPU]} | spec
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return kind | named(name) | {"spec": spec | {"metrics": list(spec["metrics"])}}


def size(cluster):
    return cluster.get("deployments", "web")["spec"]["replicas"]


def sizes(cluster, turns, seconds=15):
    return [cluster.advance(seconds) or size(cluster) for _ in range(turns)]


def said(cluster, type_):
    found = condition(cluster.get("hpa", "web"), type_)
    return found["reason"], found["message"]
