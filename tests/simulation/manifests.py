"""The objects that the simulated user creates, each with settings drawn by chance.

There is one name for each kind, so a new object often meets what its namesake left behind.
"""

from kubeling.machinery import resources as r
from tests.support.objects import container, named, workload

NAMES = {
    r.DEPLOYMENTS: "web",
    r.STATEFUL_SETS: "db",
    r.DAEMON_SETS: "agent",
    r.REPLICA_SETS: "large",
    r.REPLICATION_CONTROLLERS: "legacy",
    r.JOBS: "work",
    r.CRON_JOBS: "tick",
}
MOST_REPLICAS = {
    r.DEPLOYMENTS: 6,
    r.STATEFUL_SETS: 4,
    r.REPLICA_SETS: 3,
    r.REPLICATION_CONTROLLERS: 4,
}
LARGE = {"requests": {"cpu": "5"}}
"""No two such pods fit on one node."""

_IMPATIENT = [
    {"key": f"node.kubernetes.io/{trouble}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 10}
    for trouble in ("not-ready", "unreachable")
]


def draw(resource, random):
    return (
        resource.type_meta
        | named(NAMES[resource], namespace="default")
        | {"spec": _SPECS[resource](random)}
    )


def budget(name, random):
    bound = random.choice(({"maxUnavailable": 1}, {"minAvailable": random.randint(1, 3)}))
    spec = {"selector": {"matchLabels": {"app": name}}} | bound
    return named(name, namespace="default") | {"spec": spec}


def volume():
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    return {"metadata": {"generateName": "disk-"}, "spec": spec | {"hostPath": {"path": "/data"}}}


def service(name):
    spec = {"selector": {"app": name}, "clusterIP": "None", "ports": [{"port": 80}]}
    return named(name, namespace="default") | {"spec": spec}


def _workload(resource, random, pod_spec=None, **spec):
    return workload(
        resource.kind,
        NAMES[resource],
        replicas=random.randint(1, MOST_REPLICAS.get(resource, 1)),
        pod_spec={"tolerations": _IMPATIENT} | (pod_spec or {}),
        minReadySeconds=random.choice((0, 0, 2, 7)),
        **spec,
    )["spec"]


def _deployment(random):
    surge, unavailable = random.choice((("25%", "25%"), (1, 0), (0, 1), (2, "50%"), ("100%", 0)))
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return _workload(
        r.DEPLOYMENTS,
        random,
        strategy=random.choice((rolling, rolling, rolling, {"type": "Recreate"})),
        revisionHistoryLimit=random.choice((0, 1, 10)),
        progressDeadlineSeconds=30,
    )


def _stateful_set(random):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim["storageClassName"] = ""  # a volume of the default class is lost with its node
    return _workload(
        r.STATEFUL_SETS,
        random,
        podManagementPolicy=random.choice(("OrderedReady", "Parallel")),
        updateStrategy=random.choice(({}, {}, {"type": "RollingUpdate"}, {"type": "OnDelete"})),
        volumeClaimTemplates=random.choice(([], [named("data") | {"spec": claim}])),
        persistentVolumeClaimRetentionPolicy=retention(random),
        revisionHistoryLimit=random.choice((0, 10)),
    )


def retention(random):
    return {when: random.choice(("Retain", "Delete")) for when in ("whenScaled", "whenDeleted")}


def _daemon_set(random):
    surge, unavailable = random.choice(((0, 1), (0, "50%"), (1, 0), ("50%", 0)))
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    away = {"key": "quiet", "operator": "DoesNotExist"}
    required = {"nodeSelectorTerms": [{"matchExpressions": [away]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return _workload(
        r.DAEMON_SETS,
        random,
        {"affinity": affinity},
        updateStrategy=random.choice([rolling] * 5 + [{"type": "OnDelete"}]),
        revisionHistoryLimit=random.choice((0, 10)),
    )


def _replica_set(random):
    return _workload(r.REPLICA_SETS, random, {"containers": [container(resources=LARGE)]})


def _replication_controller(random):
    spec = _workload(r.REPLICATION_CONTROLLERS, random)
    return spec | {"selector": spec["selector"]["matchLabels"]}


def _job(random, name=NAMES[r.JOBS], most=6):
    script = {"run-for": random.choice(("0s", "2s", "20s")), "exit-code": random.choice("0001")}
    notes = {f"kubeling.io/{key}": value for key, value in script.items()}
    pod_spec = {"containers": [container()], "restartPolicy": "Never", "tolerations": _IMPATIENT}
    indexed = {"completionMode": "Indexed"}
    return {
        "template": {"metadata": {"labels": {"app": name}, "annotations": notes}, "spec": pod_spec},
        "completions": random.randint(1, most),
        "parallelism": random.randint(1, 3),
        "backoffLimit": random.randint(0, 3),
        "podReplacementPolicy": random.choice(("Failed", "TerminatingOrFailed")),
    } | random.choice(({}, {}, indexed, indexed | {"backoffLimitPerIndex": 1}))


def _cron_job(random):
    return {
        "schedule": "* * * * *",
        "concurrencyPolicy": random.choice(("Allow", "Forbid", "Replace")),
        "successfulJobsHistoryLimit": random.randint(0, 2),
        "jobTemplate": {"spec": _job(random, NAMES[r.CRON_JOBS], most=2)},
    }


_SPECS = {
    r.DEPLOYMENTS: _deployment,
    r.STATEFUL_SETS: _stateful_set,
    r.DAEMON_SETS: _daemon_set,
    r.REPLICA_SETS: _replica_set,
    r.REPLICATION_CONTROLLERS: _replication_controller,
    r.JOBS: _job,
    r.CRON_JOBS: _cron_job,
}
