"""Small valid objects to start from, and ways to read what became of them."""


def named(name, **metadata):
    return {"metadata": {"name": name, **metadata}}


def config_map(name, data=None, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "data": data or {}} | named(name, **metadata)


def container(name="main", image="app:1", **fields):
    return {"name": name, "image": image, **fields}


def pod(name, annotations=None, labels=None, **spec):
    metadata = named(name, annotations=annotations or {}, labels=labels or {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": {"containers": [container()]} | spec,
    } | metadata


def workload(kind, name, replicas=1, image="app:1", annotations=None, pod_spec=None, **spec):
    template = {
        "metadata": {"labels": {"app": name}, "annotations": annotations or {}},
        "spec": {"containers": [container(image=image)]} | (pod_spec or {}),
    }
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    spec |= {} if kind == "DaemonSet" else {"replicas": replicas}
    return {"apiVersion": "apps/v1", "kind": kind, "spec": spec} | named(name)


def deployment(name, **options):
    return workload("Deployment", name, **options)


def replica_set(name, **options):
    return workload("ReplicaSet", name, **options)


def owned_by(owner, **flags):
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, **flags}


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def condition(obj, type_):
    conditions = obj.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == type_), {})


def is_ready(obj):
    return condition(obj, "Ready").get("status") == "True"


def kubelet_configuration(**fields):
    return {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"} | fields


def times_seen(event):
    """Of an Event that was written to events.k8s.io, as the scheduler's are."""
    return event.get("series", {}).get("count", 1)
