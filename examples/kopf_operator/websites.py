"""An operator that keeps a Deployment for each Website."""

import kopf
from kubernetes import client, config


@kopf.on.startup()
def configure(settings, **_):
    config.load_config()
    settings.scanning.disabled = True  # which spares it the right to watch definitions


@kopf.on.create("websites.example.com")
@kopf.on.update("websites.example.com")
def deploy(name, namespace, spec, patch, **_):
    labels = {"website": name}
    pod = {"containers": [{"name": "server", "image": spec["image"]}]}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
    kopf.append_owner_reference(deployment)
    apps = client.AppsV1Api()
    try:
        if apps.list_namespaced_deployment(namespace, field_selector=f"metadata.name={name}").items:
            apps.replace_namespaced_deployment(name, namespace, deployment)
        else:
            apps.create_namespaced_deployment(namespace, deployment)
    except client.ApiException as error:
        raise kopf.TemporaryError(error.reason, delay=1) from error
    patch.status["deployed"] = spec["image"]
