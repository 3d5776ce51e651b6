"""Drives one workload on a server without a kubelet: a pod is ready only when the test says so."""

from tests.support.objects import is_ready, names, workload
from tests.support.waiting import eventually

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def image_of(obj):
    return obj["spec"].get("template", obj)["spec"]["containers"][0]["image"]


def owners(obj):
    return [(each["kind"], each["name"]) for each in obj["metadata"].get("ownerReferences", ())]


class Workload:
    """It is called `web`, and no scheduler takes its pods, so a deleted one goes at once."""

    def __init__(self, api, namespace, kind):
        self.api, self.kind = api, kind
        self.core = f"/api/v1/namespaces/{namespace}"
        self.apps = f"/apis/apps/v1/namespaces/{namespace}"
        self.path = f"{self.apps}/{kind.lower()}s/web"

    def post(self, pod_spec=None, **options):
        pod_spec = {"schedulerName": "nobody"} | (pod_spec or {})
        body = workload(self.kind, "web", pod_spec=pod_spec, **options)
        self.api.post(self.path.removesuffix("/web"), body).ok()

    def get(self):
        return self.api.get(self.path).ok()

    def status(self):
        """Once the controller has seen the latest change."""

        def observed():
            web = self.get()
            return web["status"].get("observedGeneration") == web["metadata"]["generation"] and web

        return eventually(observed)["status"]

    def change(self, **spec):
        self.api.patch(self.path, {"spec": spec}, "strategic").ok()

    def use(self, image):
        self.change(template={"spec": {"containers": [{"name": "main", "image": image}]}})

    def pods(self):
        return self.api.items(f"{self.core}/pods")

    def make_ready(self, *chosen):
        for name in chosen or names(pod for pod in self.pods() if not is_ready(pod)):
            self.api.patch(f"{self.core}/pods/{name}/status", READY)

    def run_until(self, check):
        """Makes each pod ready as it appears."""
        eventually(lambda: self.make_ready() or check())

    def revisions(self):
        """The image in each ControllerRevision, by its number."""
        found = self.api.items(f"{self.apps}/controllerrevisions")
        return {each["revision"]: image_of(each["data"]) for each in found}

    def events(self, reason):
        found = self.api.items(f"{self.core}/events", fieldSelector=f"reason={reason}")
        return [event["message"] for event in found]
