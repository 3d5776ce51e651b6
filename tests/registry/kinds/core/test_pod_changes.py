"""What may change in a pod, through the pod itself and through its subresources."""

from tests.support.objects import container, named, names

SIZED = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "2Gi"}}


def test_only_a_few_fields_of_the_spec_change(api, unscheduled):
    path = unscheduled(activeDeadlineSeconds=60, terminationGracePeriodSeconds=5)

    def patched(**spec):
        return api.patch(path, {"spec": spec}, "strategic")

    assert patched(containers=[container(image="app:2")]).ok()["metadata"]["generation"] == 2
    assert patched(activeDeadlineSeconds=30).code == 200
    assert patched(activeDeadlineSeconds=31).fields == {"spec.activeDeadlineSeconds"}
    assert patched(containers=[container("second")]).fields == {"spec.containers"}
    refusal = patched(hostname="other")
    assert refusal.fields == {"spec"}
    assert '"other"' in refusal.body["message"]


def test_tolerations_can_be_added_but_not_removed(api, unscheduled):
    first, second = ({"key": key, "operator": "Exists"} for key in "ab")
    path = unscheduled(tolerations=[first])
    assert api.patch(path, {"spec": {"tolerations": [first, second]}}).code == 200
    assert api.patch(path, {"spec": {"tolerations": [second]}}).fields == {"spec.tolerations"}


def test_a_gated_pods_choice_of_nodes_can_only_narrow(api, unscheduled):
    path = unscheduled(schedulingGates=[{"name": "a"}], nodeSelector={"zone": "a"})

    def blamed(**spec):
        return api.patch(path, {"spec": spec}).fields

    assert blamed(nodeSelector={"zone": "b"}) == {"spec.nodeSelector"}
    assert blamed(schedulingGates=[{"name": "b"}]) == {"spec.schedulingGates[0].name"}
    assert blamed(nodeSelector={"disk": "fast"}, schedulingGates=None) == set()
    assert blamed(nodeSelector={"rack": "one"}) == {"spec"}


def test_ephemeral_containers_are_added_but_never_changed(api, unscheduled):
    path = f"{unscheduled()}/ephemeralcontainers"

    def set_to(*containers):
        body = {"metadata": {"labels": {"a": "b"}}, "spec": {"ephemeralContainers": containers}}
        return api.patch(path, body)

    assert set_to(
        container("debug", ports=[{"containerPort": 1}], targetContainerName="x")
    ).fields == {
        "spec.ephemeralContainers[0].ports",
        "spec.ephemeralContainers[0].targetContainerName",
    }
    pod = set_to(container("debug", targetContainerName="main")).ok()
    assert pod["spec"]["ephemeralContainers"][0]["imagePullPolicy"] == "IfNotPresent"
    assert (pod["metadata"]["generation"], pod["metadata"].get("labels")) == (2, None)
    assert set_to(container("debug", "other:1")).fields == {"spec.ephemeralContainers"}
    assert set_to().fields == {"spec.ephemeralContainers"}


def test_a_resize_changes_cpu_and_memory_alone(api, unscheduled):
    path = unscheduled(containers=[container(resources=SIZED)])

    def resized(target=f"{path}/resize", **resources):
        main = container(image="app:2", resources=resources)
        return api.patch(target, {"spec": {"containers": [main]}}, "strategic")

    assert resized(path, requests={"cpu": "2"}).fields == {"spec"}
    main = resized(requests={"cpu": "2"}).ok()["spec"]["containers"][0]
    assert (main["resources"]["requests"]["cpu"], main["image"]) == ("2", "app:1")
    assert resized(requests={"ephemeral-storage": "1Gi"}).fields == {"spec"}
    assert resized(limits=None).fields == {"spec.containers[0].resources.limits"}
    guaranteed = resized(limits={"cpu": "2", "memory": "1Gi"})
    assert "QOS Class may not change" in guaranteed.body["message"]


def test_a_container_that_will_not_restart_stays_terminated(api, unscheduled):
    path = f"{unscheduled(restartPolicy='OnFailure')}/status"

    def report(**state):
        return api.patch(
            path, {"status": {"containerStatuses": [{"name": "main", "state": state}]}}
        )

    report(terminated={"exitCode": 1}).ok()
    report(running={}).ok()
    report(terminated={"exitCode": 0}).ok()
    assert report(running={}).fields == {"status.containerStatuses[0].state"}


def test_the_row_and_the_selectors_show_the_status(api, core, unscheduled, row):
    path = unscheduled(readinessGates=[{"conditionType": "example.com/ready"}])
    unscheduled("other")
    waiting = {"name": "main", "restartCount": 2, "state": {"waiting": {"reason": "ErrImagePull"}}}
    status = {"podIPs": [{"ip": "10.1.2.3"}], "containerStatuses": [waiting]}
    api.patch(f"{path}/status", {"status": status}).ok()
    assert row(path) == {
        "Name": "web",
        "Ready": "0/1",
        "Status": "ErrImagePull",
        "Restarts": "2",
        "IP": "10.1.2.3",
        "Node": "<none>",
        "Nominated Node": "<none>",
        "Readiness Gates": "0/1",
    }
    selector = "status.podIP=10.1.2.3,spec.hostNetwork=false,spec.host="
    assert names(api.items(f"{core}/pods", fieldSelector=selector)) == ["web"]


def test_a_binding_leaves_the_nominated_node_for_the_kubelet_to_clear(api, unscheduled):
    path = unscheduled()
    api.patch(f"{path}/status", {"status": {"nominatedNodeName": "first"}}).ok()
    api.post(f"{path}/binding", named("web") | {"target": {"name": "second"}}).ok()
    assert api.get(path).ok()["status"]["nominatedNodeName"] == "first"


def test_a_pod_is_bound_once(api, core, unscheduled):
    path = unscheduled()
    binding = named("web", annotations={"a": "b"}) | {"target": {"name": "first"}}
    api.post(f"{core}/bindings", binding).ok()
    pod = api.get(path).ok()
    assert (pod["spec"]["nodeName"], pod["metadata"]["annotations"]) == ("first", {"a": "b"})
    assert api.post(f"{path}/binding", binding).code == 409
    api.delete(path, {"gracePeriodSeconds": 0}).ok()


def test_a_doubtful_address_is_warned_of_at_every_write_of_the_status(api, unscheduled):
    path = f"{unscheduled()}/status"
    for status in ({"podIP": "010.1.2.3", "podIPs": [{"ip": "010.1.2.3"}]}, {"message": "later"}):
        (warning,) = api.patch(path, {"status": status}).warnings
        assert warning.startswith('status.podIPs[0].ip: non-standard IP address "010.1.2.3"')
