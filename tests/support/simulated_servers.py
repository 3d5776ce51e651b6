"""An operator whose pod is simulated, and the objects that lead the API server to it."""

from tests.support.objects import container, deployment, named

REFERENCE = {"namespace": "default", "name": "operator", "port": 443}
SWITCH = r"--pretend or Cluster\(pretend=True\)"


def operator(*others, annotations=None, replicas=1, **pod_spec):
    serving = container(image="operator:1", ports=[{"containerPort": 9443}])
    pod_spec = {"containers": [serving, *others]} | pod_spec
    service = {"apiVersion": "v1", "kind": "Service"} | named("operator")
    service["spec"] = {"selector": {"app": "operator"}}
    service["spec"]["ports"] = [{"port": 443, "targetPort": 9443}]
    workload = deployment("operator", replicas=replicas, annotations=annotations, pod_spec=pod_spec)
    return [workload, service]


def webhooks(sort="Validating", **fields):
    """They want each ConfigMap that is created with the label `judged`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {
        "name": "judge.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": REFERENCE},
        "rules": [rule | {"resources": ["configmaps"]}],
        "objectSelector": {"matchLabels": {"judged": ""}},
    }
    type_meta = {"apiVersion": "admissionregistration.k8s.io/v1"}
    type_meta["kind"] = f"{sort}WebhookConfiguration"
    return type_meta | named("judge") | {"webhooks": [webhook | fields]}


def pretended(cluster):
    """The lines of that section of `diagnose()`."""
    section = cluster.diagnose().partition("\nPretended:\n")[2].partition("Recent events")[0]
    return [line.strip() for line in section.splitlines()]
