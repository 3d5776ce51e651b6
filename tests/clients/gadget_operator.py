"""A kopf operator that keeps a ConfigMap beside each Gadget."""

import os

import kopf
import kubernetes

GADGETS = (os.environ["GADGET_GROUP"], "v1", "gadgets")


@kopf.on.create(*GADGETS)
def create(name, namespace, spec, **_):
    child = {"metadata": {"name": name}, "data": dict(spec)}
    kopf.adopt(child)
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, child)
    return {"child": name}


@kopf.on.update(*GADGETS)
def update(name, namespace, spec, **_):
    kubernetes.client.CoreV1Api().patch_namespaced_config_map(name, namespace, {"data": dict(spec)})


@kopf.on.delete(*GADGETS)
def delete(name, namespace, **_):
    farewell = {"metadata": {"name": f"{name}-was-here"}}
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, farewell)
