"""Seeded random nodes and pods, small enough that every rule of the scheduler comes into play."""

from random import Random

from tests.support.objects import container, named, pod, workload

HOST, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "rack"
GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"red": {"team": "a"}, "blue": {"team": "b"}}
PRIORITIES = {"low": -5, "middle": 10, "high": 1000}

_APPS = ("web", "db", "cache")
_OWNERS = {"web": "ReplicaSet", "db": "StatefulSet"}
_NODE_LABELS = {ZONE: "abc", RACK: "12", "disk": ("ssd", "hdd"), "speed": ("1", "5", "20")}
_IMAGES = {"big:1": 900 * 2**20, "small:latest": 90 * 2**20, "app:1": 300 * 2**20}
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule")


def _plugin(name, **args):
    return {"name": name, "args": args}


def _fit(type_, **more):
    weights = {"cpu": 3, "memory": 1, GPU: 5}
    resources = [{"name": name, "weight": weight} for name, weight in weights.items()]
    return _plugin(
        "NodeResourcesFit", scoringStrategy={"type": type_, "resources": resources} | more
    )


_CURVE = [{"utilization": x, "score": y} for x, y in ((10, 0), (55, 10), (90, 3))]
_THREE = [{"name": name} for name in ("cpu", "memory", "ephemeral-storage", GPU)]
_SPREAD = [
    {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"},
    {"maxSkew": 2, "topologyKey": RACK, "whenUnsatisfiable": "ScheduleAnyway"},
]
_NO_HDD = {"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["hdd"]}]}
_FAST = {"matchExpressions": [{"key": "speed", "operator": "Gt", "values": ["3"]}]}
_ADDED = {
    REQUIRED: {"nodeSelectorTerms": [_NO_HDD]},
    PREFERRED: [{"weight": 9, "preference": _FAST}],
}
PROFILES = [
    {"schedulerName": "default-scheduler"},
    {
        "schedulerName": "packing",
        "plugins": {
            "score": {"enabled": [{"name": "ImageLocality", "weight": 7}]},
            "filter": {
                "enabled": [{"name": "NodeResourcesFit"}],
                "disabled": [{"name": "NodePorts"}],
            },
            "multiPoint": {"enabled": [{"name": "NodeAffinity"}]},
        },
        "pluginConfig": [
            _fit("MostAllocated"),
            _plugin("NodeResourcesBalancedAllocation", resources=_THREE),
            _plugin("InterPodAffinity", hardPodAffinityWeight=40),
        ],
    },
    {
        "schedulerName": "curved",
        "pluginConfig": [
            _fit("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": _CURVE}),
            _plugin("PodTopologySpread", defaultingType="List", defaultConstraints=_SPREAD),
            _plugin("NodeAffinity", addedAffinity=_ADDED),
            _plugin("InterPodAffinity", ignorePreferredTermsOfExistingPods=True),
        ],
    },
]


def scheduler_configuration(**fields):
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return kind | fields


def fixtures():
    """What every random cluster has."""
    for name, labels in NAMESPACES.items():
        yield {"apiVersion": "v1", "kind": "Namespace"} | named(name, labels=labels)
        yield {"apiVersion": "v1", "kind": "ServiceAccount"} | named("default", namespace=name)
    for name, value in PRIORITIES.items():
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        yield kind | named(name) | {"value": value}
    spec = {"selector": {"app": "web"}, "clusterIP": "None"}
    yield {"apiVersion": "v1", "kind": "Service", "spec": spec} | named("web", namespace="red")
    overhead = {"handler": "heavy", "overhead": {"podFixed": {"cpu": "400m", "memory": "600Mi"}}}
    yield {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"} | named("heavy") | overhead
    for name, kind in _OWNERS.items():
        yield workload(kind, name) | named(name, namespace="red")


class Dice(Random):
    """`strictness` scales the odds of each rule, so that some clusters are easy and some hard."""

    def __init__(self, seed):
        super().__init__(seed)
        self.strictness = self.choice((0.4, 0.8, 1.3))

    def odds(self, chance):
        return self.random() < chance * self.strictness

    def some(self, **options):
        """Takes a chance and a maker for each field."""
        return {name: make() for name, (chance, make) in options.items() if self.odds(chance)}

    def several(self, make, most=2):
        return lambda: [make() for _ in range(self.randint(1, most))]

    def node(self, name):
        labels = {key: self.choice(values) for key, values in _NODE_LABELS.items()}
        labels = {key: value for key, value in labels.items() if not self.odds(0.15)}
        size = {
            "cpu": self.choice(("1", "2", "3500m", "8")),
            "memory": self.choice(("2Gi", "3000Mi", "16Gi")),
            "pods": self.choice(("3", "8", "110", "110")),
        }
        size |= {"ephemeral-storage": "10Gi"} if self.random() < 0.7 else {}
        size |= {GPU: self.choice("124")} if self.random() < 0.5 else {}
        images = [{"names": [n], "sizeBytes": s} for n, s in _IMAGES.items() if self.odds(0.4)]
        taints = {(self.choice("xy"), self.choice(_EFFECTS)) for _ in range(2) if self.odds(0.25)}
        spec = {
            "taints": [
                {"key": k, "value": self.choice("12"), "effect": e} for k, e in sorted(taints)
            ],
            "unschedulable": self.odds(0.07),
        }
        status = {"capacity": size, "allocatable": size, "images": images}
        body = {"apiVersion": "v1", "kind": "Node", "spec": spec, "status": status}
        return body | named(name, labels=labels | {HOST: name})

    def pod(self, name, nodes):
        spec = self.some(
            initContainers=(0.25, lambda: [self._container(f"init-{i}", True) for i in (1, 2)]),
            resources=(0.1, lambda: {"requests": self.choice(({"cpu": "3"}, {"memory": "5Gi"}))}),
            nodeSelector=(0.15, lambda: {"disk": self.choice(("ssd", "hdd"))}),
            tolerations=(0.5, self.several(self._toleration)),
            topologySpreadConstraints=(0.45, self._spread),
            priorityClassName=(0.7, lambda: self.choice(list(PRIORITIES))),
            runtimeClassName=(0.15, lambda: "heavy"),
        )
        spec["affinity"] = self.some(
            nodeAffinity=(0.4, lambda: self._node_affinity(nodes)),
            podAffinity=(0.3, lambda: self._pod_affinity(0.4)),
            podAntiAffinity=(0.35, lambda: self._pod_affinity(0.6)),
        )
        spec["containers"] = [self._container(f"main-{i}") for i in range(self.randint(1, 2))]
        body = pod(name, labels=self.labels(), **spec)
        body["metadata"]["namespace"] = self.choice(("red", "red", "red", "blue"))
        if (app := body["metadata"]["labels"]["app"]) in _OWNERS and self.odds(0.5):
            owner = {"apiVersion": "apps/v1", "kind": _OWNERS[app], "name": app, "uid": app}
            body["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return body

    def labels(self):
        return {"app": self.choice(_APPS), "version": self.choice("12")}

    def _container(self, name, init=False):
        sizes = {
            "cpu": ("0", "50m", "300m", "700m"),
            "memory": ("64Mi", "500M", "1Gi"),
            "ephemeral-storage": ("1Gi", "4Gi"),
            GPU: ("1",),
        }
        chances = {"cpu": 0.8, "memory": 0.7, "ephemeral-storage": 0.1, GPU: 0.1}
        requests = {n: self.choice(each) for n, each in sizes.items() if self.random() < chances[n]}
        resources = {"requests": requests, "limits": {GPU: "1"} if GPU in requests else {}}
        fields = self.some(restartPolicy=(0.5 * init, lambda: "Always"))
        if name.endswith("-1") and self.odds(0.4):
            port = {
                "containerPort": 80,
                "hostPort": 8000 + init,
                "protocol": self.choice(("TCP", "UDP")),
            }
            fields["ports"] = [
                port | self.some(hostIP=(0.5, lambda: f"10.0.0.{self.choice('12')}"))
            ]
        return container(
            name, self.choice(("big:1", "small", "app:1")), resources=resources, **fields
        )

    def _toleration(self):
        test = self.choice(({"operator": "Exists"}, {"value": self.choice("12")}))
        key = self.choice(("x", "y", "node.kubernetes.io/unschedulable"))
        return {"key": key} | test | self.some(effect=(0.4, lambda: self.choice(_EFFECTS)))

    def _node_affinity(self, nodes):
        def requirement():
            key = self.choice(list(_NODE_LABELS))
            operator = self.choice(("In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
            if operator in ("Gt", "Lt"):
                return {"key": "speed", "operator": operator, "values": ["5"]}
            values = self.sample(_NODE_LABELS[key], self.randint(1, 2)) if "In" in operator else []
            return {"key": key, "operator": operator, "values": values}

        def by_name():
            operator = self.choice(("In", "In", "NotIn"))
            return {"key": "metadata.name", "operator": operator, "values": [self.choice(nodes)]}

        def term():
            if self.random() < 0.25:
                return {"matchFields": self.several(by_name)()}
            return {"matchExpressions": self.several(requirement)()}

        required = self.several(term)
        preferred = self.several(lambda: {"weight": self.randint(1, 100), "preference": term()}, 3)
        both = {
            REQUIRED: (0.6, lambda: {"nodeSelectorTerms": required()}),
            PREFERRED: (0.7, preferred),
        }
        return self.some(**both)

    def _selector(self):
        apps = {
            "key": "app",
            "operator": self.choice(("In", "NotIn")),
            "values": self.sample(_APPS, 2),
        }
        plain = {"matchLabels": {"app": self.choice(_APPS)}}
        selector = self.choices((plain, {"matchExpressions": [apps]}, {}, None), (12, 5, 1, 1))[0]
        keys = {"matchLabelKeys": ["version"]} if self.odds(0.2) else {}
        return {} if selector is None else {"labelSelector": selector} | keys

    def _pod_affinity(self, required):
        def term():
            scope = self.some(
                namespaces=(0.15, lambda: self.sample(list(NAMESPACES), self.randint(1, 2))),
                namespaceSelector=(0.2, lambda: self.choice(({}, {"matchLabels": {"team": "b"}}))),
            )
            return {"topologyKey": self.choice((HOST, HOST, ZONE, RACK))} | self._selector() | scope

        preferred = self.several(
            lambda: {"weight": self.randint(1, 100), "podAffinityTerm": term()}
        )
        return self.some(**{REQUIRED: (required, self.several(term)), PREFERRED: (0.7, preferred)})

    def _spread(self):
        def constraint(key):
            hard = self.random() < 0.5
            action = "DoNotSchedule" if hard else "ScheduleAnyway"
            policy = (0.3, lambda: self.choice(("Honor", "Ignore")))
            options = self.some(
                minDomains=(0.3 * hard, lambda: self.randint(1, 4)),
                nodeAffinityPolicy=policy,
                nodeTaintsPolicy=policy,
            )
            rule = {
                "topologyKey": key,
                "maxSkew": self.choice((1, 1, 2)),
                "whenUnsatisfiable": action,
            }
            return rule | self._selector() | options

        return list(map(constraint, self.sample((HOST, ZONE, RACK), self.randint(1, 2))))
