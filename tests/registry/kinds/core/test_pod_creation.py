"""The rules for a new pod that involve several fields at once."""

import pytest
import yaml

from tests.support.objects import container, pod

# A pod's spec and its only container's fields, as YAML, and the paths that the refusal blames.
REFUSED = [
    ("hostPID: true, shareProcessNamespace: true", "", "securityContext.shareProcessNamespace"),
    ("hostUsers: false, hostPID: true", "", "HostPID"),
    ("hostNetwork: true", "ports: [{containerPort: 80, hostPort: 81}]", "~.ports[0].hostPort"),
    ("nodeName: a, schedulingGates: [{name: b}]", "", "nodeName"),
    ("ephemeralContainers: [{name: a, image: b}]", "", "ephemeralContainers"),
    ("dnsConfig: {nameservers: [1.1.1.1, 1.1.1.2, 1.1.1.3, 1.1.1.4]}", "", "dnsConfig.nameservers"),
    ("volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}}]", "", "volumes[0].hostPath"),
    (
        "os: {name: windows}, hostPID: true",
        "securityContext: {runAsUser: 0}",
        "hostPID ~.securityContext.runAsUser",
    ),
    (
        "os: {name: linux}",
        "securityContext: {windowsOptions: {}}",
        "~.securityContext.windowsOptions",
    ),
    (
        "securityContext: {seLinuxChangePolicy: MountOption}",
        "",
        "securityContext.seLinuxChangePolicy",
    ),
    ("tolerations: [{operator: Exists, tolerationSeconds: 1}]", "", "tolerations[0].effect"),
    (
        "resources: {limits: {cpu: 1}}",
        "resources: {requests: {cpu: 1}, limits: {cpu: 2}}",
        "resources.containers[0][cpu].limits",
    ),
    (
        "resources: {requests: {cpu: 1}}",
        "resources: {requests: {cpu: 2}}",
        "resources.requests[cpu]",
    ),
    ("resources: {limits: {ephemeral-storage: 1}}", "", "resources.limits[ephemeral-storage]"),
    (
        "restartPolicy: Never",
        "resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]",
        "~.resizePolicy",
    ),
    ("initContainers: [{name: main, image: a}]", "", "initContainers[0].name"),
    (
        "initContainers: [{name: a, image: a, readinessProbe: {exec: {command: [a]}}}]",
        "",
        "initContainers[0].readinessProbe",
    ),
    ("", "image: ' a'", "~.image"),
    ("", "resources: {limits: {hugepages-2Mi: 2Mi}}", "~.resources"),
    ("", "resources: {requests: {example.com/gpu: 1}}", "~.resources.limits"),
    (
        "",
        "env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
        "~.env[0].valueFrom",
    ),
    (
        "",
        "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]",
        "~.env[0].valueFrom.fieldRef.fieldPath",
    ),
    (
        "",
        "env: [{name: A, valueFrom: {fileKeyRef: {volumeName: a, path: a, key: a}}}]",
        "~.env[0].valueFrom",
    ),
    ("", "env: [{name: A=B}]", "~.env[0].name"),
    ("", "envFrom: [{configMapRef: {name: a}, secretRef: {name: a}}]", "~.envFrom"),
    (
        "",
        "livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}",
        "~.livenessProbe.tcpSocket",
    ),
    ("", "lifecycle: {preStop: {sleep: {seconds: 31}}}", "~.lifecycle.preStop.sleep"),
    (
        "",
        "securityContext: {allowPrivilegeEscalation: false, capabilities: {add: [CAP_SYS_ADMIN]}}",
        "~.securityContext",
    ),
    (
        "volumes: [{name: a}]",
        "volumeMounts: [{name: a, mountPath: /a, mountPropagation: Bidirectional}]",
        "~.volumeMounts.mountPropagation",
    ),
    (
        "volumes: [{name: a}]",
        "volumeMounts: [{name: a, mountPath: /a, subPath: a, subPathExpr: b}]",
        "~.volumeMounts[0].subPathExpr",
    ),
    (
        "volumes: [{name: a}]",
        "volumeDevices: [{name: a, devicePath: /a}]",
        "~.volumeDevices[0].name",
    ),
]


def submitted(api, core, spec="", main="", **metadata):
    fields = {"containers": [container() | yaml.safe_load(f"{{{main}}}")]}
    body = pod("web", **metadata, **fields | yaml.safe_load(f"{{{spec}}}"))
    return api.post(f"{core}/pods", body, dryRun="All")


def test_contradictions_are_refused(api, core):
    found = {case[:2]: submitted(api, core, *case[:2]).fields for case in REFUSED}
    assert found == {
        (spec, main): {f"spec.{path.replace('~', 'containers[0]')}" for path in paths.split()}
        for spec, main, paths in REFUSED
    }


def test_fields_behind_disabled_gates_are_dropped(api, core):
    rules = "restartPolicyRules: [{action: Restart}], restartPolicy: Never"
    reply = submitted(
        api, core, "hostnameOverride: a", f"lifecycle: {{stopSignal: SIGINT}}, {rules}"
    )
    spec = reply.ok()["spec"]
    assert "hostnameOverride" not in spec
    assert not spec["containers"][0].keys() & {"lifecycle", "restartPolicy", "restartPolicyRules"}


def test_an_image_volume_is_dropped_with_its_mounts(api, core):
    volumes = "automountServiceAccountToken: false, volumes: [{name: a, image: {reference: b}}]"
    spec = submitted(api, core, volumes, "volumeMounts: [{name: a, mountPath: /a}]").ok()["spec"]
    assert "volumes" not in spec
    assert "volumeMounts" not in spec["containers"][0]


def test_the_pull_policy_follows_the_tag(api, core):
    digest = "@sha256:" + "a" * 64
    always = ["a", "a:latest", "host:5000/a", f"a:latest{digest}"]
    others = ["a:1", f"a{digest}", "A", "a b", "a..b", "a@sha256:1", "a" * 64]
    containers = [container(f"c{i}", image) for i, image in enumerate(always + others)]
    created = api.post(f"{core}/pods", pod("web", containers=containers), dryRun="All").ok()
    pulled = [c["image"] for c in created["spec"]["containers"] if c["imagePullPolicy"] == "Always"]
    assert pulled == always


def test_the_pods_own_requests_follow_from_its_containers_or_limits(api, core):
    spec, main = "resources: {limits: {cpu: 2, memory: 1Gi}}", "resources: {requests: {cpu: 1}}"
    created = submitted(api, core, spec, main).ok()
    assert created["spec"]["resources"]["requests"] == {"cpu": "1", "memory": "1Gi"}
    assert created["status"]["qosClass"] == "Burstable"


def test_selectors_take_the_pods_values_for_their_label_keys(api, core):
    term = "topologyKey: zone, labelSelector: {}, matchLabelKeys: [version, absent]"
    spec = f"topologySpreadConstraints: [{{{term}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]"
    created = submitted(api, core, spec, labels={"version": "two"}).ok()
    assert created["spec"]["topologySpreadConstraints"][0]["labelSelector"] == {
        "matchExpressions": [{"key": "version", "operator": "In", "values": ["two"]}]
    }


def test_an_app_armor_annotation_becomes_a_field(api, core):
    annotations = {"container.apparmor.security.beta.kubernetes.io/main": "unconfined"}
    main = submitted(api, core, annotations=annotations).ok()["spec"]["containers"][0]
    assert main["securityContext"] == {"appArmorProfile": {"type": "Unconfined"}}


@pytest.mark.parametrize(
    ("spec", "main", "warning"),
    [
        (
            "nodeSelector: {beta.kubernetes.io/os: linux}",
            "",
            "spec.nodeSelector[beta.kubernetes.io/os]: deprecated since v1.14; "
            'use "kubernetes.io/os" instead',
        ),
        (
            "",
            "resources: {requests: {memory: 100m}}",
            "spec.containers[0].resources.requests[memory]: "
            'fractional byte value "100m" is invalid, must be an integer',
        ),
        (
            "",
            "env: [{name: A}, {name: A}]",
            'spec.containers[0].env[1]: hides previous definition of "A", '
            "which may be dropped when using apply",
        ),
        (
            "volumes: [{name: a, secret: {secretName: s, items: "
            "[{key: k, path: x}, {key: k, path: x/y}]}}]",
            "",
            'volume "a" (Secret "s"): overlapping paths: "x/y" with "x"',
        ),
        (
            "hostAliases: [{ip: 010.0.0.1}]",
            "",
            'spec.hostAliases[0].ip: non-standard IP address "010.0.0.1" will be considered '
            'invalid in a future Kubernetes release: use "10.0.0.1"',
        ),
    ],
)
def test_likely_mistakes_are_accepted_with_a_warning(api, core, spec, main, warning):
    reply = submitted(api, core, spec, main)
    assert (reply.code, reply.warnings) == (201, [warning])
