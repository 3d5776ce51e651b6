import pytest

from tests.support.objects import container, deployment, named, pod
from tests.support.waiting import eventually

LABEL = "pod-security.kubernetes.io"
CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
UNCONFINED = {"type": "Unconfined"}
RECKLESS = {
    "privileged": True,
    "capabilities": {"add": ["SYS_ADMIN", "CHOWN", "NET_RAW"]},
    "runAsNonRoot": False,
    "runAsUser": 0,
    "seLinuxOptions": {"type": "spc_t", "role": "root"},
    "seccompProfile": UNCONFINED,
    "appArmorProfile": UNCONFINED,
}
SYSCTLS = ("net.core.somaxconn", "net.ipv4.tcp_rmem", "net.ipv4.tcp_fin_timeout")
PODS = {
    "plain": pod("plain"),
    "confined": pod("confined", containers=[container(securityContext=CONFINED)]),
    "windows": pod("windows", os={"name": "windows"}),
    "host process": pod(
        "process", hostNetwork=True, securityContext={"windowsOptions": {"hostProcess": True}}
    ),
    "unmasked": pod(
        "unmasked",
        hostUsers=False,
        containers=[container(securityContext={"procMount": "Unmasked"})],
    ),
    "annotated": pod(
        "annotated",
        annotations={
            "container.apparmor.security.beta.kubernetes.io/main": "unconfined",
            "container.seccomp.security.alpha.kubernetes.io/main": "unconfined",
            "seccomp.security.alpha.kubernetes.io/pod": "localhost/own",
        },
    ),
    "reckless": pod(
        "reckless",
        hostPID=True,
        hostIPC=True,
        securityContext={
            "runAsUser": 0,
            "seLinuxOptions": {"type": "container_engine_t", "user": "root"},
            "seccompProfile": UNCONFINED,
            "sysctls": [{"name": name, "value": "1"} for name in SYSCTLS],
        },
        initContainers=[container("init", securityContext=RECKLESS)],
        containers=[
            container(
                name,
                securityContext=RECKLESS,
                ports=[{"containerPort": 80, "hostPort": port}],
                livenessProbe={"tcpSocket": {"host": f"{name}.example.com", "port": 80}},
            )
            for name, port in (("web", 900), ("cache", 1000))
        ],
        volumes=[
            {"name": "root", "hostPath": {"path": "/"}},
            {"name": "share", "nfs": {"server": "files.example.com", "path": "/"}},
            {"name": "scratch", "emptyDir": {}},
        ],
    ),
}


def label(api, namespace, **modes):
    labels = {f"{LABEL}/{mode.replace('_', '-')}": value for mode, value in modes.items()}
    return api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": labels}})


def verdicts(api, namespace, level, version):
    def verdict(body):
        reply = api.post(f"/api/v1/namespaces/{namespace}/pods", body, dryRun="All")
        assert reply.code in (201, 403), reply.text
        return reply.body.get("message")

    label(api, namespace, enforce=level, enforce_version=version).ok()
    eventually(lambda: f"{level}:{version}" in (verdict(PODS["reckless"]) or ""))
    return {name: verdict(body) for name, body in PODS.items()}


@pytest.mark.reference
def test_every_version_of_each_standard_is_judged_as_kubernetes_does(
    kubeling_api, reference_api, unique, request
):
    path = f"/api/v1/namespaces/{unique}"
    for api in (kubeling_api, reference_api):
        api.post("/api/v1/namespaces", named(unique)).ok()
        request.addfinalizer(lambda api=api: api.delete(path))
        eventually(lambda api=api: api.get(f"{path}/serviceaccounts/default").code == 200)
    changes = (8, 19, 22, 23, 25, 29, 31, 32, 34)
    versions = ["latest", "v1.99", *(f"v1.{n}" for minor in changes for n in (minor - 1, minor))]
    for level in ("baseline", "restricted"):
        for version in dict.fromkeys(versions):
            ours = verdicts(kubeling_api, unique, level, version)
            assert ours == verdicts(reference_api, unique, level, version)


def test_only_a_confined_pod_meets_the_restricted_standard(api, namespace):
    found = verdicts(api, namespace, "restricted", "latest")
    assert [name for name, refusal in found.items() if not refusal] == ["confined"]
    assert found["windows"] == (
        'pods "windows" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != '
        'true (pod or container "main" must set securityContext.runAsNonRoot=true)'
    )


@pytest.mark.parametrize("mode", ["warn", "enforce"])
def test_a_workload_whose_pods_would_violate_is_accepted_with_a_warning(api, namespace, apps, mode):
    label(api, namespace, **{mode: "baseline"}).ok()
    body = deployment("web", pod_spec={"hostPID": True})
    assert eventually(lambda: api.post(f"{apps}/deployments", body, dryRun="All").warnings) == [
        'would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)'
    ]


def test_a_pod_that_passes_enforcement_may_still_draw_a_warning(api, namespace, core):
    label(api, namespace, enforce="baseline", warn="restricted", warn_version="v1.0").ok()
    (warning,) = eventually(lambda: api.post(f"{core}/pods", pod("web"), dryRun="All").warnings)
    assert warning.startswith('would violate PodSecurity "restricted:v1.0": runAsNonRoot != true')


def test_an_ephemeral_container_is_held_to_the_standard(api, namespace, core):
    api.post(f"{core}/pods", pod("web")).ok()
    label(api, namespace, enforce="baseline").ok()
    debugger = container("debugger", securityContext={"privileged": True})
    path, patch = (
        f"{core}/pods/web/ephemeralcontainers",
        {"spec": {"ephemeralContainers": [debugger]}},
    )
    eventually(lambda: "violates PodSecurity" in api.patch(path, patch, dryRun="All").text)


def test_labels_that_name_no_standard_are_refused(api, namespace):
    assert label(api, namespace, enforce="strict", audit_version="1.30").body["message"] == (
        f'Namespace "{namespace}" is invalid: [metadata.labels[{LABEL}/enforce]: Invalid value: '
        '"strict": must be one of privileged, baseline, restricted, '
        f'metadata.labels[{LABEL}/audit-version]: Invalid value: "1.30": '
        'must be "latest" or "v1.x"]'
    )


def test_tightening_a_namespace_warns_of_its_pods_and_leaves_them_editable(api, namespace, core):
    for body in (*(pod(name, hostPID=True) for name in "abc"), PODS["annotated"], pod("fine")):
        api.post(f"{core}/pods", body).ok()

    def warnings():
        label(api, namespace, enforce=None).ok()
        return label(api, namespace, enforce="baseline").warnings

    expected = [
        f'existing pods in namespace "{namespace}" violate the new PodSecurity enforce level '
        '"baseline:latest"',
        "a (and 2 other pods): host namespaces",
        "annotated: forbidden AppArmor profiles",
    ]
    eventually(lambda: warnings() == expected)
    new_image = {"spec": {"containers": [container(image="app:2")]}}
    eventually(
        lambda: api.patch(f"{core}/pods/a", new_image, "strategic", dryRun="All").code == 403
    )
    api.patch(f"{core}/pods/a", {"metadata": {"labels": {"old": "yes"}}}).ok()
