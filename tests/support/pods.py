"""Ways to read what became of a pod in a simulated cluster."""


def scripted(of="", **script):
    """The annotations of a script: `ready_after="5s"` gives `kubeling.io/ready-after`."""
    suffix = f".{of}" if of else ""
    return {f"kubeling.io/{key.replace('_', '-')}{suffix}": text for key, text in script.items()}


def status_in(pod, container="main"):
    lists = (each for field, each in pod["status"].items() if field.lower().endswith("statuses"))
    found = (status for each in lists for status in each if status["name"] == container)
    return next(found, {"state": {}, "lastState": {}, "restartCount": 0})


def status(cluster, container="main", name="p"):
    cluster.settle()
    return status_in(cluster.get("pod", name), container)


def outcome(cluster, name="p"):
    cluster.settle()
    found = cluster.get("pod", name)["status"]
    return found["phase"], found.get("reason")


def event_messages(cluster, reason):
    cluster.settle()
    return [event["message"] for event in cluster.list("events", fields=f"reason={reason}")]
