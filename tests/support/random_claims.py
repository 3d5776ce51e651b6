"""Seeded random devices and volumes, and pods' claims to them."""

from tests.support.objects import named

_DEVICES = "/apis/resource.k8s.io/v1"
CLAIM_RESOURCES = (
    *(f"{_DEVICES}/namespaces/{namespace}/resourceclaims" for namespace in ("red", "blue")),
    f"{_DEVICES}/resourceslices",
)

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


class Claims:
    """One cluster in three has devices."""

    def __init__(self, dice, nodes):
        self._dice, self._nodes = dice, nodes
        self._theme = dice.choice(("plain", "plain", "plain", "devices"))
        self._made = {"red": [], "blue": []}

    def furnish(self, cluster):
        if self._theme == "devices":
            cluster.apply([device_class(), *self._slices()])

    def equip(self, pod, cluster):
        if self._theme == "devices":
            dice, namespace = self._dice, pod["metadata"]["namespace"]
            made = self._made[namespace]
            if not made or dice.random() < 0.75:
                made.append(pod["metadata"]["name"])
                cluster.apply(self._claim(made[-1]), namespace=namespace)
            pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": made[-1]}]
        return pod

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
