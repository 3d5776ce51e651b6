"""Jobs to start from, and a stand-in for the kubelet that their pods lack on a shared server."""

from tests.support.objects import condition, container, named
from tests.support.waiting import eventually

INDEX = "batch.kubernetes.io/job-completion-index"
TRACKING = "batch.kubernetes.io/job-tracking"
LONG_AGO = "2020-01-01T00:00:00Z"


def job_spec(script=None, restart="Never", **spec):
    notes = {f"kubeling.io/{key}": value for key, value in (script or {}).items()}
    pod_spec = {"containers": [container()], "restartPolicy": restart}
    return {"template": {"metadata": {"annotations": notes}, "spec": pod_spec}} | spec


def job(name="work", **options):
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": job_spec(**options)} | named(name)


def indexed_job(completions, **options):
    sizes = {"completions": completions, "parallelism": completions}
    return job(completionMode="Indexed", **sizes | options)


def events_of(events, name):
    about = (event for event in events if event["involvedObject"]["name"] == name)
    return {(event["type"], event["reason"], event["message"]) for event in about}


class Bench:
    """One Job, whose pods end when the test says so."""

    def __init__(self, api, namespace):
        self.api = api
        self.core = f"/api/v1/namespaces/{namespace}"
        self.jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"

    def start(self, manifest, pods):
        self.api.post(self.jobs, manifest).ok()
        return self.active(pods)

    def change(self, **spec):
        self.api.patch(f"{self.jobs}/work", {"spec": spec}).ok()

    def pods(self):
        return self.api.items(f"{self.core}/pods")

    def active(self, count):
        """In the order of their indexes, if they have any."""

        def found():
            pods = [
                pod
                for pod in self.pods()
                if pod["status"]["phase"] == "Pending"
                and "deletionTimestamp" not in pod["metadata"]
            ]
            assert len(pods) == count
            return [sorted(pods, key=lambda pod: pod["metadata"]["name"])]

        return eventually(found)[0]

    def end(self, pod, code=0, conditions=()):
        """It ended long ago, so that no back-off is left to wait for."""
        state = {"terminated": {"exitCode": code, "finishedAt": LONG_AGO}}
        run = {"name": "main", "state": state, "image": "app:1", "imageID": ""}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [run]}
        status |= {"conditions": list(conditions)}
        self.api.patch(f"{self.path(pod)}/status", {"status": status}).ok()

    def bind(self, pod):
        """A pod on a node lingers when it is deleted."""
        binding = named(pod["metadata"]["name"]) | {"target": {"name": "somewhere"}}
        self.api.post(f"{self.path(pod)}/binding", binding).ok()

    def path(self, pod):
        return f"{self.core}/pods/{pod['metadata']['name']}"

    def shows(self, **expected):
        def reached():
            status = self.api.get(f"{self.jobs}/work").ok()["status"]
            assert {field: status.get(field) for field in expected} == expected
            return status

        return eventually(reached)

    def reaches(self, type_, status="True"):
        def reached():
            found = condition(self.api.get(f"{self.jobs}/work").ok(), type_)
            return found.get("status") == status and (found["reason"], found["message"])

        return eventually(reached)

    def announces(self, *events, about="work"):
        eventually(lambda: set(events) <= events_of(self.api.items(f"{self.core}/events"), about))

    def lets_go(self):
        eventually(lambda: not any(pod["metadata"].get("finalizers") for pod in self.pods()))
