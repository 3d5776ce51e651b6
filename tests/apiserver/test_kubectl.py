import json

from tests.support.objects import container, deployment
from tests.support.waiting import eventually


def test_create_commands_speak_protobuf(api, core, kubectl):
    kubectl("create", "secret", "generic", "s", "--from-literal=k=v")
    assert api.get(f"{core}/secrets/s").ok()["data"] == {"k": "dg=="}


def test_apply_merges_with_what_others_have_set(api, apps, kubectl):
    two = {"containers": [container(), container("side")]}
    kubectl("apply", "-f", "-", stdin=json.dumps(deployment("web", replicas=0, pod_spec=two)))
    kubectl("set", "env", "deployment/web", "A=1")
    result = kubectl(
        "apply", "-f", "-", stdin=json.dumps(deployment("web", replicas=0, image="app:2"))
    )
    (main,) = api.get(f"{apps}/deployments/web").ok()["spec"]["template"]["spec"]["containers"]
    assert (main["image"], main["env"], result.stderr) == (
        "app:2",
        [{"name": "A", "value": "1"}],
        "",
    )


def test_apply_refuses_a_misspelt_field(kubectl):
    result = kubectl(
        "apply", "-f", "-", stdin=json.dumps(deployment("web", replica=1)), check=False
    )
    assert 'unknown field "spec.replica"' in result.stderr


def test_scale_wait_describe_and_events(kubectl):
    kubectl("create", "deployment", "web", "--image=app:1")
    kubectl("wait", "deployment/web", "--for=jsonpath={.status.replicas}=1")
    kubectl("scale", "deployment/web", "--replicas=2")
    kubectl("wait", "deployment/web", "--for=jsonpath={.status.replicas}=2")
    eventually(lambda: "from 1 to 2" in kubectl("events", "--for=deployment/web").stdout)
    assert "2 desired | 2 updated" in kubectl("describe", "deployment", "web").stdout
