"""Pods that run a shell script on a real node."""

from tests.support.objects import container, pod
from tests.support.waiting import eventually

STAYS = "trap 'exit 0' TERM; sleep 1d & wait"
"""Ends a script that is to run until it is asked to stop."""


def shell(script, name="main", **fields):
    return container(name, command=["sh", "-c", script], **fields)


def status_of(node, name):
    return node.get("pod", name)["status"].get("containerStatuses", [{"state": {}}])[0]


def output_of(node, name, script, container_fields=None, **spec):
    node.apply(script_pod(name, script, container_fields, **spec))
    return final_log(node, name)


class Batch(list):
    """The objects of a module's tests. All are applied at once, so that the waits overlap."""

    def needs(self, *objects):
        self.extend(objects)
        return lambda test: test

    def apply_to(self, node):
        node.apply({"apiVersion": "v1", "kind": "List", "items": self})


def script_pod(name, script, container_fields=None, **spec):
    main = shell(script, **container_fields or {})
    return pod(name, containers=[main], **{"restartPolicy": "Never"} | spec)


def final_log(node, name):
    eventually(lambda: "terminated" in status_of(node, name)["state"])
    return node.kubectl("logs", name, "--container=main").stdout


def await_event(node, name, text):
    eventually(lambda: text in node.kubectl("events", f"--for=pod/{name}").stdout)
