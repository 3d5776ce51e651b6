"""Pods that run a shell script on a real node."""

from tests.support.objects import container, pod
from tests.support.waiting import eventually


def shell(script, name="main", **fields):
    return container(name, command=["sh", "-c", script], **fields)


def status_of(node, name):
    return node.get("pod", name)["status"].get("containerStatuses", [{"state": {}}])[0]


def output_of(node, name, script, container_fields=None, **spec):
    main = shell(script, **container_fields or {})
    node.apply(pod(name, containers=[main], restartPolicy="Never", **spec))
    eventually(lambda: "terminated" in status_of(node, name)["state"])
    return node.kubectl("logs", name).stdout
