"""Seeded random devices and volumes, and pods' claims to them."""

from kubeling.rules.volume_matching import BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE
from tests.support.objects import named, names
from tests.support.random_clusters import HOST, ZONE

_DEVICES = "/apis/resource.k8s.io/v1"
_STORAGE = "/apis/storage.k8s.io/v1"
CLAIM_RESOURCES = (
    *(f"{_DEVICES}/namespaces/{namespace}/resourceclaims" for namespace in ("red", "blue")),
    *(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims" for namespace in ("red", "blue")),
    f"{_DEVICES}/resourceslices",
    "/api/v1/persistentvolumes",
    *(f"{_STORAGE}/{each}" for each in ("csinodes", "namespaces/red/csistoragecapacities")),
)

DISKS = "disks.example.com"
_DRIVER = "gpu.example.com"
_SELECTORS = (
    f'device.attributes["{_DRIVER}"].model == "a"',
    f'device.capacity["{_DRIVER}"].memory.compareTo(quantity("16Gi")) >= 0',
    f'device.attributes["{_DRIVER}"].firmware.isGreaterThan(semver("1.2.0"))',
    '!has(device.attributes["other.example.com"].broken)',
)


def device_class(name="gpu", driver=_DRIVER, **spec):
    selectors = [{"cel": {"expression": f'device.driver == "{driver}"'}}]
    return _resource("DeviceClass", name, {"selectors": selectors} | spec)


def resource_slice(name, devices, driver=_DRIVER, **place):
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return _resource(
        "ResourceSlice", name, {"driver": driver, "pool": pool, "devices": devices} | place
    )


def resource_claim(name, *requests, **more):
    return _resource("ResourceClaim", name, {"devices": {"requests": list(requests)} | more})


def _resource(kind, name, spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "spec": spec} | named(name)


def random_claims(dice, nodes):
    return dice.choice((NoClaims, NoClaims, NoClaims, Devices, Volumes))(dice, nodes)


class NoClaims:
    def __init__(self, dice, nodes):
        self._dice, self._nodes = dice, nodes
        self._made = {"red": [], "blue": []}

    def furnish(self, cluster):
        """Creates what there is to claim."""

    def equip(self, pod, cluster):
        """Gives a pod claims, and creates them."""

    def serve(self, cluster):
        """Does the work of the controllers that a scheduler may be waiting for."""

    def check(self, cluster, reservations):
        """Asserts that the claims have got what our scheduler would have given them."""


class Devices(NoClaims):
    def furnish(self, cluster):
        opaque = {"opaque": {"driver": _DRIVER, "parameters": {"mode": "fast"}}}
        cluster.apply([device_class(config=[opaque]), *self._slices()])

    def equip(self, pod, cluster):
        namespace = pod["metadata"]["namespace"]
        made = self._made[namespace]
        if not made or self._dice.random() < 0.75:
            made.append(pod["metadata"]["name"])
            cluster.apply(self._claim(made[-1]), namespace=namespace)
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": made[-1]}]

    def check(self, cluster, reservations):
        # Kubernetes takes a node's pools in no fixed order.
        if "shared" not in names(cluster.list("resourceslices")):
            for (namespace, name), (_, allocation) in reservations["DynamicResources"].items():
                claim = cluster.get("resourceclaims", name, namespace=namespace)
                assert claim["status"]["allocation"] == allocation, (claim, allocation)

    def _slices(self):
        dice = self._dice
        for node in self._nodes:
            yield resource_slice(
                node, list(map(self._device, range(dice.randint(0, 4)))), nodeName=node
            )
        if dice.random() < 0.3:
            term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
            place = dice.choice(
                ({"allNodes": True}, {"nodeSelector": {"nodeSelectorTerms": [term]}})
            )
            yield resource_slice("shared", [self._device(0)], **place)

    def _device(self, index):
        dice = self._dice
        attributes = {
            "model": {"string": dice.choice("ab")},
            "firmware": {"version": dice.choice(("1.0.0", "1.10.0"))},
            f"{_DRIVER}/numa": {"int": dice.randrange(2)},
        }
        capacity = {"memory": {"value": dice.choice(("8Gi", "40Gi"))}}
        return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity}

    def _claim(self, name):
        dice = self._dice

        def demand():
            amount = dice.choices(({}, {"count": 2}, {"allocationMode": "All"}), (5, 2, 1))[0]
            chosen = dice.sample(_SELECTORS, dice.randint(0, 1))
            selectors = [{"cel": {"expression": each}} for each in chosen]
            class_name = "absent" if dice.random() < 0.03 else "gpu"
            return {"deviceClassName": class_name, "selectors": selectors} | amount

        def request(name):
            if dice.random() < 0.25:
                return {"name": name, "firstAvailable": [demand() | {"name": n} for n in "xy"]}
            return {"name": name, "exactly": demand()}

        requests = list(map(request, "ab"[: dice.randint(1, 2)]))
        constraints = [{"matchAttribute": f"{_DRIVER}/numa"}] if dice.random() < 0.3 else []
        return resource_claim(name, *requests, constraints=constraints)


def storage_class(name, provisioner, **fields):
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"} | named(name)
    return kind | {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields


def volume(name, class_name, size="1Gi", on=None, mode="ReadWriteOnce", labels=None):
    """`on` is a label of the nodes that reach it."""
    spec = {"storageClassName": class_name, "capacity": {"storage": size}, "accessModes": [mode]}
    spec["csi"] = {"driver": DISKS, "volumeHandle": name}
    if on:
        term = {"matchExpressions": [{"key": on[0], "operator": "In", "values": [on[1]]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
    return kind | named(name, labels=labels or {}) | {"spec": spec}


def volume_claim(name, class_name, size="1Gi", mode="ReadWriteOnce"):
    spec = {"storageClassName": class_name, "accessModes": [mode]}
    spec["resources"] = {"requests": {"storage": size}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec} | named(name)


def mounting(*claims):
    return [
        {"name": f"v{index}", "persistentVolumeClaim": {"claimName": name}}
        for index, name in enumerate(claims)
    ]


class Volumes(NoClaims):
    def furnish(self, cluster):
        dice, storage = self._dice, {"apiVersion": "storage.k8s.io/v1"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b"]}]}]
        objects = [
            storage_class("local", NO_PROVISIONER),
            storage_class("zonal", DISKS, allowedTopologies=zones),
            storage_class("at-once", DISKS, volumeBindingMode="Immediate"),
            storage | {"kind": "CSIDriver", "spec": {"storageCapacity": True}} | named(DISKS),
        ]
        for zone in "ab":
            room = {"storageClassName": "zonal", "capacity": dice.choice(("2Gi", "9Gi"))}
            room["nodeTopology"] = {"matchLabels": {ZONE: zone}}
            objects.append(storage | {"kind": "CSIStorageCapacity"} | named(zone) | room)
        for node in self._nodes:
            driver = {"name": DISKS, "nodeID": node, "allocatable": {"count": dice.randint(1, 3)}}
            objects.append(
                storage | {"kind": "CSINode", "spec": {"drivers": [driver]}} | named(node)
            )
        cluster.apply(objects, namespace="red")
        for size in dice.sample(range(500, 6000), 2 * len(self._nodes)):
            name, class_name = f"free-{size}", dice.choice(("local", "local", "zonal"))
            cluster.apply(volume(name, class_name, f"{size}Mi", self._place()))
            cluster.patch("pv/status", name, {"status": {"phase": "Available"}})

    def equip(self, pod, cluster):
        dice, namespace = self._dice, pod["metadata"]["namespace"]
        made, own = self._made[namespace], []
        for index in range(dice.randint(1, 2)):
            if not made or dice.random() < 0.7:
                made.append(f"{pod['metadata']['name']}-{index}")
                self._create_claim(cluster, namespace, made[-1], index)
            own.append(made[-1] if dice.random() < 0.97 else "absent")
        pod["spec"]["volumes"] = mounting(*dict.fromkeys(own))
        if dice.random() < 0.3:
            disk = {"targetPortal": "a:1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}
            source = disk | {"readOnly": dice.random() < 0.5}
            pod["spec"]["volumes"].append({"name": "disk", "iscsi": source})

    def serve(self, cluster):
        volumes = [each for each in cluster.list("pv") if "claimRef" in each["spec"]]
        chosen = {each["spec"]["claimRef"]["name"]: each["metadata"]["name"] for each in volumes}
        for claim in cluster.list("pvc", namespace=None):
            meta = claim["metadata"]
            if "volumeName" not in claim["spec"]:
                if SELECTED_NODE in meta.get("annotations", ()):
                    chosen[meta["name"]] = f"made-{meta['name']}"
                    cluster.apply(volume(chosen[meta["name"]], "zonal"))
                if meta["name"] in chosen:
                    _bind(cluster, meta["namespace"], meta["name"], chosen[meta["name"]])

    def check(self, cluster, reservations):
        for (namespace, name), choice in reservations["VolumeBinding"].items():
            got = cluster.get("pvc", name, namespace=namespace)["spec"]["volumeName"]
            assert got == (choice.volume or f"made-{name}"), (got, choice)

    def _place(self):
        dice = self._dice
        return dice.choice((None, (ZONE, dice.choice("abc")), (HOST, dice.choice(self._nodes))))

    def _create_claim(self, cluster, namespace, name, index):
        dice = self._dice
        class_name = dice.choices(("local", "zonal", "at-once"), (2, 2, 3))[0]
        mode = (
            dice.choice(("ReadWriteOnce", "ReadWriteOncePod"))
            if class_name == "at-once"
            else "ReadWriteOnce"
        )
        size = f"{dice.choice((1000, 3000)) + index}Mi"
        cluster.apply(volume_claim(name, class_name, size, mode), namespace=namespace)
        if class_name == "at-once" and dice.random() < 0.93:
            key = dice.choice((ZONE, "failure-domain.beta.kubernetes.io/zone"))
            labels = {key: dice.choice(("a", "b__c"))} if dice.random() < 0.4 else {}
            if dice.random() < 0.95:
                cluster.apply(volume(f"own-{name}", class_name, size, self._place(), mode, labels))
            _bind(cluster, namespace, name, f"own-{name}")


def _bind(cluster, namespace, claim, volume_name):
    bound = {
        "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": volume_name},
    }
    cluster.patch("pvc", claim, bound, namespace=namespace)
